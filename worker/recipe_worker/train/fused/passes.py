"""What `SoloPasses` computes, with fused kernels in place of a compiler, and in one CUDA graph for each micro batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recipe_worker.train.batch import Batch
from recipe_worker.train.fused import steps
from recipe_worker.train.fused.steps import Weight, WeightGradients
from recipe_worker.train.graphs import graphed
from recipe_worker.train.model import Block, Decoder, Rotation, causal_attention, document_mask


class FusedPasses:
    def __init__(self, model: Decoder, dtype: torch.dtype, device: torch.device) -> None:
        self._config = model.config
        self._weights: list[Weight] = []

        def stack(*masters: Tensor) -> Weight:
            self._weights.append(Weight(masters, dtype))
            return self._weights[-1]

        self._gradients = WeightGradients(device)
        self._table, self._norm = stack(model.embed_tokens.weight), stack(model.norm.weight)
        self._head = self._table if model.config.tie_embeddings else stack(model.lm_head.weight)
        self._blocks = [_FusedBlock(block, stack, model.rotation, self._gradients) for block in model.blocks]
        self._loss_weight = torch.ones((), device=device)
        self._pass: Callable[..., Tensor] | None = None

    @torch.no_grad()
    def train(self, batch: Batch, weight: Tensor) -> Tensor:
        self._cast()
        torch.div(weight, len(batch.inputs), out=self._loss_weight)
        if self._pass is None:
            self._pass = graphed(self._both_ways, *next(batch.micro_batches())) if weight.is_cuda else self._both_ways
        torch._foreach_zero_([stacked.grad for stacked in self._weights])
        return torch.stack([self._pass(*micro) for micro in batch.micro_batches()]).mean()

    @torch.no_grad()
    def evaluate(self, batch: Batch) -> Tensor:
        self._cast()
        return torch.stack([self._both_ways(*micro, backward=False) for micro in batch.micro_batches()]).mean()

    def _both_ways(
        self, inputs: Tensor, targets: Tensor, documents: Tensor | None = None, *, backward: bool = True
    ) -> Tensor:
        epsilon, recomputes = self._config.norm_epsilon, self._config.activation_checkpointing
        x, branch = F.embedding(inputs.flatten(), self._table.value), None
        mask = None if documents is None else document_mask(documents, x.dtype)
        kept: list[Any] = []
        for block in self._blocks:
            saved = block.forward(x, branch, mask)
            x, branch = saved.middle, block.down(saved.activation)
            if backward:
                kept.append(saved.input if recomputes else saved)
            del saved
        x, normed = steps.add_and_norm(x, branch, self._norm, epsilon)
        grad = self._head(normed)
        loss = steps.loss_and_grad(grad, targets.flatten(), self._loss_weight)
        if not backward:
            return loss

        grad = steps.norm_backward(self._gradients.backward(self._head, normed, grad), x, self._norm, None, epsilon)
        self._gradients.wait()  # This frees the logits before a block is computed again.
        for block in reversed(self._blocks):
            grad = block.backward(block.forward(kept.pop(), None, mask) if recomputes else kept.pop(), grad)
        self._table.grad.index_add_(0, inputs.flatten(), grad.float())
        self._gradients.wait()
        return loss

    def _cast(self) -> None:
        copies = [copy for stacked in self._weights for copy in stacked.copies]
        torch._foreach_copy_(copies, [master for stacked in self._weights for master in stacked.masters])


class _Saved(NamedTuple):
    """A block's activations, in the order in which they arise."""

    input: Tensor
    normed_input: Tensor
    qkv: Tensor
    heads: list[Tensor]
    mixed: Tensor
    middle: Tensor
    normed_middle: Tensor
    gate_up: Tensor
    activation: Tensor


class _FusedBlock:
    def __init__(
        self, block: Block, stack: Callable[..., Weight], rotation: Rotation, gradients: WeightGradients
    ) -> None:
        self._config, self._rotation, self._gradients = block.config, rotation, gradients
        attention, network = block.self_attn, block.get_submodule("mlp").get_parameter
        projections = (attention.q_proj, attention.k_proj, attention.v_proj)
        self._first_norm, self._second_norm = (
            stack(block.input_layernorm.weight),
            stack(block.post_attention_layernorm.weight),
        )
        self._qkv, self._output = stack(*(layer.weight for layer in projections)), stack(attention.o_proj.weight)
        self._bias = stack(*(layer.bias for layer in projections)) if block.config.qkv_bias else None
        self._gate_up = stack(network("gate_proj.weight"), network("up_proj.weight"))
        self.down = stack(network("down_proj.weight"))

    def forward(self, x: Tensor, branch: Tensor | None, mask: Tensor | None) -> _Saved:
        """All but the last product, which a block that is computed again does not need. Its input is `x + branch`."""
        epsilon, config = self._config.norm_epsilon, self._config
        x, normed = steps.add_and_norm(x, branch, self._first_norm, epsilon)
        qkv = F.linear(normed, self._qkv.value, self._bias.value if self._bias else None)
        queries_and_keys = self._by_head(qkv)[:, : config.num_attention_heads + config.num_query_groups]
        steps.rotate(queries_and_keys, queries_and_keys, self._rotation, 1)
        heads = [part.detach().requires_grad_() for part in self._split(qkv)]
        with torch.enable_grad():
            mixed = causal_attention(heads[0], heads[1], heads[2], mask).transpose(1, 2).reshape(len(x), -1)
        middle, normed_middle = steps.add_and_norm(x, self._output(mixed), self._second_norm, epsilon)
        gate_up = self._gate_up(normed_middle)
        return _Saved(x, normed, qkv, heads, mixed, middle, normed_middle, gate_up, steps.swiglu(gate_up))

    def backward(self, saved: _Saved, grad: Tensor) -> Tensor:
        epsilon, back = self._config.norm_epsilon, self._gradients.backward
        inner = steps.swiglu(saved.gate_up, back(self.down, saved.activation, grad))
        inner = back(self._gate_up, saved.normed_middle, inner)
        grad = steps.norm_backward(inner, saved.middle, self._second_norm, grad, epsilon)
        heads = torch.autograd.grad(saved.mixed, saved.heads, back(self._output, saved.mixed, grad))
        # The queries, keys and values are needed no more, so their gradients take their place.
        for source, target, sign in zip(heads, self._split(saved.qkv), (-1, -1, 0), strict=True):
            steps.rotate(source, target, self._rotation, sign)
        if self._bias:
            self._bias.grad += saved.qkv.sum(0, dtype=torch.float32)
        inner = back(self._qkv, saved.normed_input, saved.qkv)
        return steps.norm_backward(inner, saved.input, self._first_norm, grad, epsilon)

    def _by_head(self, qkv: Tensor) -> Tensor:
        length, size = len(self._rotation[0]), self._config.head_size
        return qkv.view(len(qkv) // length, length, -1, size).transpose(1, 2)

    def _split(self, qkv: Tensor) -> tuple[Tensor, ...]:
        groups = self._config.num_query_groups
        return self._by_head(qkv).split([self._config.num_attention_heads, groups, groups], dim=1)
