"""The loss that spreads tokens evenly over the experts. It is taken within each sample, so no layout changes it."""

from collections import deque
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from recipe_worker.train.config import ModelConfig, Section
from recipe_worker.train.parallel.ranks import Ranks


class Balance:
    """A sample's imbalance is the number of experts times the sum, over them, of the share of its tokens that each one
    got and the router's mean probability for it. That is 1 for an even spread."""

    def __init__(self, model: ModelConfig, data: Section, ranks: Ranks, loss_scale: Tensor) -> None:
        self._model, self._ranks, self._loss_scale = model, ranks, loss_scale
        sharing = model.cp * model.tp
        self._group = ranks.mesh(rest=-1, sample=sharing).get_group("sample") if sharing > 1 else None
        # Gradients are averaged over data and context ranks, and added up over tensor ranks.
        self._averaged = ranks.dp * model.cp
        tokens = data["global_batch_size"] * data["seq_length"] / self._averaged
        self._unit = model.num_experts / (model.moe_router_topk * data["seq_length"] * tokens)
        # It holds one step's losses, so those of the made-up batch with which a pipeline finds its shapes fall out.
        micro_batches = data["global_batch_size"] // (data["micro_batch_size"] * ranks.dp)
        self._losses: deque[Tensor] = deque(maxlen=micro_batches * model.num_layers // model.pp)

    def __deepcopy__(self, memo: object) -> "Balance":
        """The model's half-precision copy reports here too."""
        return self

    @torch.compiler.disable
    def attach(self, weights: Tensor, scores: Tensor, chosen: Tensor) -> Tensor:
        """Gives `weights` back, with this loss on their backward pass. The other two are (sample, position, expert)."""
        chosen = chosen.flatten(1)
        counts = torch.zeros_like(scores[:, 0]).scatter_add_(1, chosen, torch.ones_like(chosen, dtype=scores.dtype))
        if self._group:
            dist.all_reduce(counts, group=self._group)
        imbalance = (scores.softmax(-1).sum(1) * counts).sum() * self._unit
        return _WithLoss.apply(weights, imbalance, self._loss_scale * self._model.moe_aux_loss_coeff, self._losses)

    def latest(self) -> Tensor:
        """The mean imbalance of the latest step's samples and layers."""
        total = self._ranks.total(torch.stack(list(self._losses)).sum())
        return total / (self._averaged * self._model.num_layers)


class _WithLoss(torch.autograd.Function):
    """The loss gets its gradient where it arises, since a pipeline's stages hand on nothing but activations."""

    @staticmethod
    def forward(ctx: Any, carrier: Tensor, loss: Tensor, weight: Tensor, losses: deque[Tensor]) -> Tensor:
        ctx.save_for_backward(loss, weight)
        ctx.losses = losses
        return carrier.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None, None]:
        loss, weight = ctx.saved_tensors
        # It is counted here because validations, and blocks that are computed again, have forward passes too.
        ctx.losses.append(loss.detach())
        return grads[0], weight, None, None
