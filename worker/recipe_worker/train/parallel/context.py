"""Context parallelism: each rank holds a part of the sequence, and attends to the gathered keys and values."""

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Shard
from torch.nn import functional as F

from recipe_worker.train.model import Decoder, one_per_query_head
from recipe_worker.train.shards import gather


def positions_of(rank: int, size: int, length: int) -> Tensor:
    """An early chunk and a late one, so that causal attention gives every rank the same work."""
    if size == 1:
        return torch.arange(length)
    return torch.arange(length).view(2 * size, -1)[[rank, 2 * size - 1 - rank]].flatten()


def split_context(model: Decoder, mesh: DeviceMesh, length: int) -> None:
    from torch.nn.attention.bias import causal_lower_right

    positions = [positions_of(rank, mesh.size(), length) for rank in range(mesh.size())]
    in_order = torch.cat(positions).argsort().to(mesh.device_type)
    ends = [int(chunk[-1]) + 1 for chunk in positions[mesh.get_local_rank()].chunk(2)]

    @torch.compiler.disable  # The compiler cannot trace the mask.
    def attend(q: Tensor, k: Tensor, v: Tensor, mask: None) -> Tensor:
        k, v = gather(torch.stack([k, v]), mesh, Shard(3))[:, :, :, in_order]
        k, v = one_per_query_head(k, q), one_per_query_head(v, q)
        outputs = [
            F.scaled_dot_product_attention(chunk, k[:, :, :end], v[:, :, :end], causal_lower_right(chunk.shape[2], end))
            for chunk, end in zip(q.chunk(2, dim=2), ends, strict=True)
        ]
        return torch.cat(outputs, dim=2)

    for block in model.blocks:
        block.self_attn.attend = attend
