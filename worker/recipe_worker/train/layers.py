"""The decoder's smallest parts, each of which works on whatever shard of its weight this rank holds."""

from collections.abc import Sequence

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
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.empty(config.hidden_size))

    def forward(self, x: Tensor) -> Tensor:
        weight = local(self.weight, partial_grad=self.config.sequence_parallel)
        return F.rms_norm(x, weight.shape, weight, self.config.norm_epsilon)


def project(x: Tensor, *layers: Linear, fused: bool = False) -> Sequence[Tensor]:
    """Applies each layer to `x`. One `fused` product is faster, but the backward pass then holds a weight copy."""
    weights = [local(layer.weight) for layer in layers]
    if fused:
        outputs = F.linear(x, torch.cat(weights)).split([len(weight) for weight in weights], dim=-1)
    else:
        outputs = tuple(F.linear(x, weight) for weight in weights)
    return [y if layer.bias is None else y + local(layer.bias) for y, layer in zip(outputs, layers, strict=True)]
