"""The decoder's smallest parts, each of which works on whatever shard of its weight this rank holds."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recipe_worker.train.config import ModelConfig
from recipe_worker.train.shards import local


class Linear(nn.Module):
    """Weights for `project`."""

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None
        # If set, where the gradient goes: of this weight, and below it those of the layers projected along with it.
        self.total_grad: Tensor | None = None


class Embedding(Linear):
    def __init__(self, vocab_size: int, width: int) -> None:
        super().__init__(width, vocab_size)
        self.first_token: int | None = None

    def forward(self, tokens: Tensor) -> Tensor:
        """A rank that holds only the rows from `first_token` on gives zeros for other tokens."""
        rows = local(self.weight)
        if self.first_token is None:
            return F.embedding(tokens, rows)
        tokens = tokens - self.first_token
        held = (tokens >= 0) & (tokens < len(rows))
        return F.embedding(tokens * held, rows) * held[..., None]


class RMSNorm(nn.Module):
    def __init__(self, config: ModelConfig, per_head: bool = False) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.empty(config.head_size if per_head else config.hidden_size))
        # Whether tensor-parallel ranks apply the weight to different heads or tokens.
        self._sees_a_part = per_head or config.sequence_parallel

    def forward(self, x: Tensor) -> Tensor:
        weight = local(self.weight, partial_grad=self._sees_a_part)
        return F.rms_norm(x, weight.shape, weight, self.config.norm_epsilon)


def project(x: Tensor, *layers: Linear) -> Sequence[Tensor]:
    """Applies each layer to `x`."""
    weights = [local(layer.weight) for layer in layers]
    if (total_grad := layers[0].total_grad) is None:
        outputs = [F.linear(x, weight) for weight in weights]
    elif len(layers) == 1:
        outputs = [_Accumulating.apply(x, weights[0].detach(), total_grad)]
    else:
        stacked = _Accumulating.apply(x, torch.cat(weights).detach(), total_grad)
        outputs = stacked.split([len(weight) for weight in weights], dim=-1)
    return [y if layer.bias is None else y + local(layer.bias) for y, layer in zip(outputs, layers, strict=True)]


class _Accumulating(torch.autograd.Function):
    """A half-precision product that adds its weight's gradient straight to an fp32 total, saving a pass over both."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, total_grad: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.total_grad = total_grad
        return F.linear(x, weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        x, weight = ctx.saved_tensors
        _add_product(ctx.total_grad, grads[0].flatten(0, -2), x.flatten(0, -2))
        return grads[0] @ weight, None, None


def add_product(total: Tensor, grad: Tensor, x: Tensor) -> None:
    if on_recent_gpu(total.device) and x.dtype != torch.float32:
        torch.addmm(total, grad.T, x, out_dtype=torch.float32, out=total)
    else:
        total += grad.T @ x


# The compiler cannot trace a write to a tensor that is no input of the backward pass, unless an operator hides it.
_add_product = torch.library.custom_op("recipe::add_product", add_product, mutates_args=["total"])


def on_recent_gpu(device: torch.device) -> bool:
    """Ampere or later, which has kernels for bf16 and for grouped attention heads."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
