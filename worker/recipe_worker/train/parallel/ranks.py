"""This process's place among the ranks: its device, its meshes, and the small agreements between them."""

import math
import os
import socket
import threading
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from recipe_worker.errors import UserError
from recipe_worker.train.config import Section

T = TypeVar("T")
_FREEING_SECONDS = 2
_AXES = ("pp", "dp_replicate", "dp_shard", "cp", "tp")


class Ranks:
    def __init__(self, config: Section, mesh: Section) -> None:
        """`mesh` is the plan's: the names and sizes of the rank grid's axes, slowest first."""
        self.rank, self.world_size = int(os.environ.get("RANK", 0)), math.prod(mesh["shape"])
        self.device = _choose_device(config["trainer"]["device"])
        grid = torch.arange(self.world_size).view(mesh["shape"])
        self._grid = grid.permute([mesh["names"].index(axis) for axis in _AXES])
        self.sizes = dict(zip(_AXES, self._grid.shape, strict=True))
        self.place = dict(zip(_AXES, (self._grid == self.rank).nonzero()[0].tolist(), strict=True))
        self.dp = self.sizes["dp_replicate"] * self.sizes["dp_shard"]
        self.dp_rank = self.place["dp_replicate"] * self.sizes["dp_shard"] + self.place["dp_shard"]
        self.stage_size = self.world_size // self.sizes["pp"]
        seconds = config["trainer"].get("collective_timeout")
        self.timeout = timedelta(seconds=seconds) if seconds else None
        # Offloading is FSDP's work, which needs a process group even for one rank.
        self.distributed = self.world_size > 1 or config["parallel"]["offload_params"]
        if self.distributed:
            backend = "cpu:gloo,cuda:nccl" if self.device.type == "cuda" else "gloo"
            store = self._loopback_store()
            dist.init_process_group(
                backend, store=store, rank=self.rank, world_size=self.world_size, timeout=self.timeout
            )

    def mesh(self, **axes: int) -> DeviceMesh:
        """The grid (pp, dp_replicate, dp_shard, cp, tp) regrouped into these axes. All ranks must ask alike."""
        mesh = DeviceMesh(self.device.type, self._grid.reshape(*axes.values()), mesh_dim_names=tuple(axes))
        if self.timeout:
            # A new group does not inherit the default group's.
            for group in mesh.get_all_groups():
                group.set_timeout(self.timeout)
        return mesh

    def total(self, value: Tensor) -> Tensor:
        """The sum over all ranks."""
        value = value.to(self.device)
        if self.distributed:
            dist.all_reduce(value)
        return value

    def gather(self, value: T) -> list[T]:
        values = [value] * self.world_size
        if self.distributed:
            dist.all_gather_object(values, value)
        return values

    def on_first(self, action: Callable[[], T]) -> T:
        """Runs `action` on rank 0. Every rank gets its result, or its UserError."""
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome[0] = action()
            except UserError as error:
                outcome[0] = error
        if self.distributed:
            dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], UserError):
            raise outcome[0]
        return outcome[0]

    def leave(self) -> None:
        """Waits for the others first, since a launcher ends all ranks once one has exited."""
        if self.distributed:
            farewell, is_freed = torch.zeros(1), threading.Event()
            weakref.finalize(farewell, is_freed.set)
            dist.all_reduce(farewell)
            del farewell
            # A thread of gloo may be the one to free it, which aborts the process if Python has begun to exit by then.
            is_freed.wait(_FREEING_SECONDS)
            dist.destroy_process_group()

    def _loopback_store(self) -> dist.Store | None:
        """PyTorch's own store listens on every interface, even when all ranks are on this machine."""
        host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if host != "127.0.0.1":
            return None
        listener = socket.create_server((host, port)).detach() if self.rank == 0 else None
        return dist.TCPStore(host, port, self.world_size, self.rank == 0, master_listen_fd=listener)


def _choose_device(wanted: str) -> torch.device:
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    needed, found = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    # Slurm may have bound each rank to a GPU of its own, which is then the only one that it sees.
    is_bound = found == 1 and int(os.environ.get("SLURM_GPUS_ON_NODE", 0)) >= needed
    if found < needed and not is_bound:
        raise UserError(
            f"each rank needs a GPU of its own: this node runs {needed}, and PyTorch {torch.__version__} sees {found}. "
            "Lower launcher.nproc_per_node, or set trainer.device=cpu"
        )
    device = torch.device("cuda", 0 if is_bound else int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    return device
