"""The loss over the vocabulary, whose logits are the largest tensor of a step."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

# A target that adds nothing to the loss. It still counts in the mean, which the trainer corrects for the whole batch.
IGNORED = -100
_CHUNK_ELEMENTS = 2**25


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean over tokens, computed in fp32, with no fp32 copy of all the logits."""
    logits, targets = logits.flatten(0, -2), targets.flatten()
    if torch.compiler.is_compiling():  # The compiler fuses the cast away by itself.
        return F.cross_entropy(logits.float(), targets, reduction="sum") / len(targets)
    return _ChunkedCrossEntropy.apply(logits, targets)


def cross_entropy_and_grad(logits: Tensor, targets: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The loss and `weight` times its gradient, which may overwrite the logits. Compiled, it is one kernel."""
    rows, targets = logits.flatten(0, -2), targets.flatten()
    if not torch.compiler.is_compiling():
        return _mean_loss(rows, targets), _gradient(rows, targets, weight, out=rows).view_as(logits)
    wanted = torch.arange(rows.shape[1], device=rows.device) == targets[:, None]
    log_p = rows.float().log_softmax(-1)
    counts = targets[:, None] != IGNORED
    grad = (log_p.exp() - wanted.float()) * (counts * weight / len(rows))
    return -(log_p.gather(1, targets[:, None] * counts) * counts).mean(), grad.to(rows.dtype).view_as(logits)


class _ChunkedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.save_for_backward(logits, targets)
        return _mean_loss(logits, targets)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        logits, targets = ctx.saved_tensors
        return _gradient(logits, targets, grads[0], out=torch.empty_like(logits)), None


def _mean_loss(logits: Tensor, targets: Tensor) -> Tensor:
    sums = [F.cross_entropy(rows.float(), wanted, reduction="sum") for rows, wanted in in_chunks(logits, targets)]
    return torch.stack(sums).sum() / len(targets)


def _gradient(logits: Tensor, targets: Tensor, weight: Tensor, out: Tensor) -> Tensor:
    for rows, wanted, result in in_chunks(logits, targets[:, None], out):
        errors = rows.softmax(-1, dtype=torch.float32)
        counts = wanted != IGNORED
        errors.scatter_(1, wanted * counts, errors.gather(1, wanted * counts) - 1)
        torch.mul(errors, counts * weight / len(targets), out=result)
    return out


def in_chunks(logits: Tensor, *others: Tensor) -> "zip[tuple[Tensor, ...]]":
    rows = max(1, _CHUNK_ELEMENTS // logits.shape[1])
    return zip(*(tensor.split(rows) for tensor in (logits, *others)), strict=True)
