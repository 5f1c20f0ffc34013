"""A mixture of experts, routed as in Mixtral: each token goes to its top experts, and none is dropped."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional as F

from recipe_worker.train.balance import Balance
from recipe_worker.train.config import ModelConfig
from recipe_worker.train.layers import Linear
from recipe_worker.train.shards import local


class MixtureOfExperts(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.router = Linear(config.hidden_size, config.num_experts)
        self.experts = Experts(config)
        self.group: dist.ProcessGroup | None = None
        self.balance: Balance | None = None

    def forward(self, x: Tensor) -> Tensor:
        config, tokens = self.config, x.flatten(0, 1)
        all_scores = F.linear(tokens, local(self.router.weight, partial_grad=True)).float()
        scores, chosen = all_scores.topk(config.moe_router_topk)
        # With one expert a token, normalising would make every weight 1, and the router could not learn.
        weights = scores.softmax(-1) if config.moe_router_topk > 1 else scores.sigmoid()
        if self.balance and torch.is_grad_enabled():
            weights = self.balance.attach(weights, *(part.unflatten(0, x.shape[:2]) for part in (all_scores, chosen)))

        # A slice of an expert's width is a small expert itself, and the slices' outputs add up. So a token goes to
        # `etp` slots for each choice. Slots are numbered by the rank that holds them: (ep, etp, expert on that rank).
        held = config.num_experts // config.ep
        slices = torch.arange(config.etp, device=x.device)
        slots = ((chosen[..., None] // held * config.etp + slices) * held + chosen[..., None] % held).flatten()
        order = slots.argsort(stable=True)
        counts = slots.bincount(minlength=config.num_experts * config.etp)
        copies = config.moe_router_topk * config.etp
        outputs = self._visit(tokens.repeat_interleave(copies, dim=0)[order], counts)[order.argsort()]
        outputs = outputs.view(*chosen.shape, config.etp, config.hidden_size).sum(2)
        return (outputs * weights[..., None].to(x.dtype)).sum(1).view_as(x)

    def _visit(self, tokens: Tensor, counts: Tensor) -> Tensor:
        """Takes tokens sorted by slot to the ranks that hold the slots, and brings the outputs back in that order."""
        if self.group is None:
            return self.experts(tokens, counts.tolist())
        arriving = torch.empty_like(counts).view(self.group.size(), -1)
        dist.all_to_all_single(arriving, counts.view_as(arriving), group=self.group)
        sent, received = counts.view_as(arriving).sum(1).tolist(), arriving.sum(1).tolist()
        tokens = _AllToAll.apply(tokens, sent, received, self.group)
        experts = torch.arange(arriving.shape[1], device=tokens.device).repeat(len(arriving))
        order = experts.repeat_interleave(arriving.flatten()).argsort(stable=True)
        outputs = self.experts(tokens[order], arriving.sum(0).tolist())[order.argsort()]
        return _AllToAll.apply(outputs, received, sent, self.group)


class Experts(nn.Module):
    """SwiGLU networks. All three weights are (expert, ffn, hidden), so that they are divided alike."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        shape = (config.num_experts, config.ffn_hidden_size, config.hidden_size)
        self.gate_proj = nn.Parameter(torch.empty(shape))
        self.up_proj = nn.Parameter(torch.empty(shape))
        self.down_proj = nn.Parameter(torch.empty(shape))

    def forward(self, tokens: Tensor, counts: list[int]) -> Tensor:
        weights = (local(weight).unbind() for weight in (self.gate_proj, self.up_proj, self.down_proj))
        experts = zip(tokens.split(counts), *weights, strict=True)
        return torch.cat([(F.silu(x @ gate.T) * (x @ up.T)) @ down for x, gate, up, down in experts])


class _AllToAll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, sent: list[int], received: list[int], group: dist.ProcessGroup) -> Tensor:
        ctx.way_back = (received, sent, group)
        arrived = rows.new_empty(sum(received), rows.shape[1])
        dist.all_to_all_single(arrived, rows.contiguous(), received, sent, group=group)
        return arrived

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        return _AllToAll.apply(grads[0], *ctx.way_back), None, None, None
