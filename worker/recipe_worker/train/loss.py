"""The loss over the vocabulary, whose logits are the largest tensor of a step."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_CHUNK_ELEMENTS = 2**25


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean over tokens, computed in fp32, with no fp32 copy of all the logits."""
    logits, targets = logits.flatten(0, -2), targets.flatten()
    if torch.compiler.is_compiling():  # The compiler fuses the cast away by itself.
        return F.cross_entropy(logits.float(), targets)
    return _ChunkedCrossEntropy.apply(logits, targets)


class _ChunkedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.save_for_backward(logits, targets)
        sums = [F.cross_entropy(rows.float(), wanted, reduction="sum") for rows, wanted in _chunks(logits, targets)]
        return torch.stack(sums).sum() / len(targets)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        logits, targets = ctx.saved_tensors
        grad, weight = torch.empty_like(logits), grads[0] / len(targets)
        for rows, wanted, result in _chunks(logits, targets[:, None], grad):
            errors = rows.softmax(-1, dtype=torch.float32)
            errors.scatter_(1, wanted, errors.gather(1, wanted) - 1)
            torch.mul(errors, weight, out=result)
        return grad, None


def _chunks(logits: Tensor, *others: Tensor) -> "zip[tuple[Tensor, ...]]":
    rows = max(1, _CHUNK_ELEMENTS // logits.shape[1])
    return zip(*(tensor.split(rows) for tensor in (logits, *others)), strict=True)
