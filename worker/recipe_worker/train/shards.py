"""Parameters are DTensors, which FSDP and checkpoints understand. Arithmetic is done on their local shards."""

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard, distribute_tensor


def local(tensor: Tensor, partial_grad: bool = False) -> Tensor:
    """This rank's shard. `partial_grad` says that the ranks apply a replicated weight to different tokens."""
    if not isinstance(tensor, DTensor):
        return tensor
    return tensor.to_local(grad_placements=[Partial()] if partial_grad else None)


def laid_out_as(like: Tensor, shard: Tensor) -> Tensor:
    """`shard` as a part of a tensor that is divided as `like` is. Unlike `from_local`, it leaves it on its device."""
    return DTensor(shard, like._spec, requires_grad=False) if isinstance(like, DTensor) else shard


@torch.no_grad()
def assign(parameter: Tensor, whole: Tensor) -> None:
    """Copies this rank's part of a tensor that every rank holds whole."""
    if isinstance(parameter, DTensor):
        whole = distribute_tensor(whole, parameter.device_mesh, parameter.placements, src_data_rank=None)
    local(parameter).copy_(local(whole))


def shard_count(tensor: Tensor) -> int:
    """Into how many distinct parts the tensor is divided."""
    count = 1
    if isinstance(tensor, DTensor):
        for size, placement in zip(tensor.device_mesh.shape, tensor.placements, strict=True):
            count *= 1 if placement.is_replicate() else size
    return count


def joined(shard: Tensor, mesh: DeviceMesh, dim: int, length: int) -> DTensor:
    """The tensor whose parts along `dim` the ranks hold. They may be uneven, hence the `length`."""
    shape = torch.Size((*shard.shape[:dim], length, *shard.shape[dim + 1 :]))
    stride = tuple(shape[axis + 1 :].numel() for axis in range(len(shape)))
    return DTensor.from_local(shard, mesh, [Shard(dim)], shape=shape, stride=stride)


def gather(x: Tensor, mesh: DeviceMesh, source: Placement) -> Tensor:
    """The whole of `x`, for ranks that each do a part of the work on it, so that their gradients add up."""
    whole = DTensor.from_local(x, mesh, [source]).redistribute(placements=[Replicate()])
    return whole.to_local(grad_placements=[Partial()])


def move(x: Tensor, mesh: DeviceMesh, source: Placement, target: Placement) -> Tensor:
    return DTensor.from_local(x, mesh, [source]).redistribute(placements=[target]).to_local()
