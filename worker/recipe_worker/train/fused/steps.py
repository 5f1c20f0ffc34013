"""The steps of a block and their backward passes. Weights are half-precision copies, whose gradients add up in fp32."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from triton import cdiv, next_power_of_2

from recipe_worker.train.fused import kernels
from recipe_worker.train.layers import add_product
from recipe_worker.train.model import Rotation


class Weight:
    """One or more parameters, stacked, so that a single product applies them all."""

    def __init__(self, masters: Sequence[Tensor], dtype: torch.dtype) -> None:
        sizes = [len(master) for master in masters]
        self.grad = torch.zeros(sum(sizes), *masters[0].shape[1:], device=masters[0].device)
        self.value = torch.empty_like(self.grad, dtype=dtype)
        self.masters, self.copies = list(masters), self.value.split(sizes)
        for master, grad in zip(masters, self.grad.split(sizes), strict=True):
            master.grad = grad

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x, self.value)


class WeightGradients:
    """Nothing in a backward pass waits for these products, so a second stream works on them beside the other steps."""

    def __init__(self, device: torch.device) -> None:
        self._backend: Any = torch.get_device_module(device)
        self._stream = self._backend.Stream()
        # They are held until the first stream has waited for their product, or it would reuse their memory.
        self._operands: tuple[Tensor, ...] = ()

    def backward(self, weight: Weight, x: Tensor, grad: Tensor) -> Tensor:
        """Gives the gradient of `x`. Neither `x` nor `grad` may be written to before the next call."""
        # Two products at once would only slow each other, so this one runs beside the kernels that come between them.
        self.wait()
        x_grad = grad @ weight.value
        self._stream.wait_stream(self._backend.current_stream())
        with self._backend.stream(self._stream):
            add_product(weight.grad, grad, x)
        self._operands = (x, grad)
        return x_grad

    def wait(self) -> None:
        if self._operands:
            self._backend.current_stream().wait_stream(self._stream)
            self._operands = ()


def add_and_norm(x: Tensor, branch: Tensor | None, weight: Weight, epsilon: float) -> tuple[Tensor, Tensor]:
    """The sum, which takes the place of `branch`, and its RMSNorm."""
    total, normed, block = x if branch is None else branch, torch.empty_like(x), next_power_of_2(x.shape[1])
    kernels.add_and_norm[(len(x),)](x, branch, weight.value, total, normed, epsilon, x.shape[1], block, num_warps=4)
    return total, normed


def norm_backward(grad: Tensor, x: Tensor, weight: Weight, bypass: Tensor | None, epsilon: float) -> Tensor:
    """Overwrites `grad` with the gradient of `x`, plus the one that bypassed the norm on the residual stream."""
    block, rows = next_power_of_2(x.shape[1]), 32
    tile = min(max(8192 // block, 1), 4)
    kernels.norm_backward[(cdiv(len(x), rows),)](
        grad, x, weight.value, bypass, weight.grad, len(x), epsilon, x.shape[1], block, tile, rows, num_warps=4
    )
    return grad


def rotate(source: Tensor, target: Tensor, rotation: Rotation, sign: int) -> None:
    """Both are (sample, head, position, column), and `target` views rows. A sign of -1 turns back, and 0 copies."""
    samples, heads, length, size = source.shape
    strides, blocks = (*source.stride()[:3], target.stride(2)), map(next_power_of_2, (heads, size // 2))
    kernels.rotate[(samples * length,)](
        source, target, *rotation, *strides, length, sign, heads, size // 2, *blocks, num_warps=2
    )


def swiglu(gate_up: Tensor, grad: Tensor | None = None) -> Tensor:
    """The activation. Given its gradient, this overwrites `gate_up` with that of `gate_up` instead."""
    output = gate_up.new_empty(len(gate_up), gate_up.shape[1] // 2) if grad is None else grad
    count, block = output.numel(), 2048
    kernels.swiglu[(cdiv(count, block),)](gate_up, output, count, output.shape[1], block, grad is not None)
    return output if grad is None else gate_up


def loss_and_grad(logits: Tensor, targets: Tensor, weight: Tensor) -> Tensor:
    """Gives the mean loss, and overwrites the logits with `weight` times its gradient."""
    losses, (rows, width) = torch.empty(len(logits), device=logits.device), logits.shape
    block = min(next_power_of_2(width), 8192)
    kernels.cross_entropy[(rows,)](logits, targets, weight, losses, rows, width, block, num_warps=16)
    return losses.mean()
