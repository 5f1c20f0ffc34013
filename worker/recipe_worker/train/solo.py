"""Autograd's passes in one process, where nothing is divided and a CUDA graph can hold a micro batch."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from recipe_worker.train.batch import Batch
from recipe_worker.train.graphs import graphed
from recipe_worker.train.layers import Linear
from recipe_worker.train.loss import cross_entropy, cross_entropy_and_grad
from recipe_worker.train.model import Decoder

# PyTorch warns so when a backward pass starts with a matrix product, as ours does, and then makes the context itself.
warnings.filterwarnings("ignore", "Attempting to run cuBLAS, but there was no current CUDA context")


class SoloPasses:
    """In half precision, the passes run on a copy of the model, cast once a step. Gradients add up in fp32."""

    def __init__(self, model: Decoder, dtype: torch.dtype, compiled: bool, device: torch.device) -> None:
        self._working = model if dtype == torch.float32 else copy.deepcopy(model).to(dtype)
        self._masters: list[Tensor] = list(model.parameters())
        self._copies: list[Tensor] = [] if self._working is model else list(self._working.parameters())
        for master in self._masters:
            master.grad = torch.zeros_like(master)
        if self._copies:
            _accumulate_in_products(model, self._working)
        self._grads: list[Any] = [master.grad for master in self._masters]
        self._weight = torch.empty((), device=device)
        self._forward, self._loss_and_grad = self._working.forward, cross_entropy_and_grad
        if compiled:
            self._forward, self._loss_and_grad = _compiled(self._forward), _compiled(self._loss_and_grad)
        # Routing reads token counts back from the device, which a graph cannot do.
        self._wants_graph = compiled and device.type == "cuda" and not model.config.num_experts
        self._pass: Callable[..., Tensor] | None = None

    def train(self, batch: Batch, weight: Tensor) -> Tensor:
        self._cast()
        torch.div(weight, len(batch.inputs), out=self._weight)
        if self._pass is None:
            example = next(batch.micro_batches())
            self._pass = graphed(self._both_ways, *example) if self._wants_graph else self._both_ways
        torch._foreach_zero_(self._grads)
        return torch.stack([self._pass(*micro) for micro in batch.micro_batches()]).mean()

    @torch.no_grad()
    def evaluate(self, batch: Batch) -> Tensor:
        self._cast()
        micros = batch.micro_batches()
        losses = [cross_entropy(self._working(inputs, *documents), targets) for inputs, targets, *documents in micros]
        return torch.stack(losses).mean()

    def _both_ways(self, inputs: Tensor, targets: Tensor, documents: Tensor | None = None) -> Tensor:
        logits = self._forward(inputs, documents)
        loss, grad = self._loss_and_grad(logits.detach(), targets, self._weight)
        logits.backward(grad)
        for total, part in zip(self._grads, self._copies, strict=False):
            if part.grad is not None:
                total += part.grad
                part.grad = None
        return loss

    @torch.no_grad()
    def _cast(self) -> None:
        if self._copies:
            torch._foreach_copy_(self._copies, self._masters)


def _accumulate_in_products(model: Decoder, working: Decoder) -> None:
    """Points the working copy's layers at the model's gradients. Queries, keys and values share one product."""
    for master, module in zip(model.modules(), working.modules(), strict=True):
        if isinstance(master, Linear) and isinstance(module, Linear):
            module.total_grad = master.weight.grad
    for master_block, block in zip(model.blocks, working.blocks, strict=True):
        attention = master_block.self_attn
        weights: list[Tensor] = [layer.weight for layer in (attention.q_proj, attention.k_proj, attention.v_proj)]
        total = torch.zeros_like(torch.cat(weights))
        for weight, grad in zip(weights, total.split([len(weight) for weight in weights]), strict=True):
            weight.grad = grad
        block.self_attn.q_proj.total_grad = total
        block.self_attn.k_proj.total_grad = block.self_attn.v_proj.total_grad = None


def _compiled(function: Callable[..., Any]) -> Any:
    from torch._inductor import list_options

    # On an H100, these two defaults slow the loss and the norms' backward pass. Later versions may drop the names.
    slower = {"online_softmax", "triton.mix_order_reduction"} & set(list_options())
    return torch.compile(function, options=dict.fromkeys(slower, False))
