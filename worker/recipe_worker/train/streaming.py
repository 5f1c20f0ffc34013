"""`optim.offload=per_layer`: Adam's moments stay in host memory and pass through the device a layer at a time."""

import re
import weakref
from typing import Any

import torch
from torch import Tensor

from recipe_worker.train.config import Section
from recipe_worker.train.optimizer import MOMENTS, AdamW, Correction, Operands
from recipe_worker.train.shards import local

Layer = dict[str, slice]
_ALIGNMENT = 64  # Elements. The fused kernel reads whole vectors only from aligned addresses.


class StreamedAdamW(AdamW):
    """While one layer is updated and copied back, the next `prefetch_layers` are on their way in."""

    def __init__(self, parameters: dict[str, Tensor], config: Section, device: torch.device) -> None:
        super().__init__(parameters, config, device)
        shards = {name: local(parameter.detach()) for name, parameter in parameters.items()}
        self.layers = layer_groups({name: shard.numel() for name, shard in shards.items()})
        # With `parallel.offload_params`, the weights and gradients make the trip too.
        params_on_host = next(iter(shards.values())).device != device
        self._streamed = Operands._fields if params_on_host else MOMENTS
        size = max(sum(_aligned(part.stop - part.start) for part in layer.values()) for layer in self.layers)
        buffers = min(config["prefetch_layers"] + 1, len(self.layers))
        self._staging = torch.empty(buffers, len(self._streamed), size, device=device)
        self._backend: Any = torch.get_device_module(device)
        self._inward, self._outward = self._backend.Stream(), self._backend.Stream()

    def _allocate(self, shards: dict[str, Tensor]) -> dict[str, list[Tensor]]:
        sizes = [shard.numel() for shard in shards.values()]
        host = torch.zeros(len(MOMENTS), sum(sizes))
        if self.steps.is_cuda:
            # PyTorch's pinned allocator rounds up to a power of two, which could double the largest thing on the host.
            cudart = torch.cuda.cudart()
            torch.cuda.check_error(cudart.cudaHostRegister(host.data_ptr(), host.nbytes, 0))
            weakref.finalize(self, lambda: cudart.cudaHostUnregister(host.data_ptr()))
        parts = zip(shards.items(), host.split(sizes, dim=1), strict=True)
        return {name: [moment.view(shard.shape) for moment in part] for (name, shard), part in parts}

    def _update_all(self, operands: dict[str, Operands], lr_factor: float, correction: Correction) -> None:
        computing = self._backend.current_stream()
        self._inward.wait_stream(computing)
        vacated = [self._backend.Event() for _ in self._staging]
        for index, layer in enumerate(self.layers):
            buffer = index % len(self._staging)
            staged, trips = self._stage(layer, operands, self._staging[buffer])
            with self._backend.stream(self._inward):
                vacated[buffer].wait(self._inward)
                for _, at_home, on_device in trips:
                    on_device.copy_(at_home, non_blocking=True)
            computing.wait_stream(self._inward)
            self._update(staged, lr_factor, correction)
            self._outward.wait_stream(computing)
            with self._backend.stream(self._outward):
                for kind, at_home, on_device in trips:
                    if kind != "grad":
                        at_home.copy_(on_device, non_blocking=True)
                vacated[buffer].record(self._outward)
        # From here on, a checkpoint or FSDP may read the host's copies.
        for event in vacated:
            event.synchronize()

    def _stage(
        self, layer: Layer, operands: dict[str, Operands], buffer: Tensor
    ) -> tuple[dict[str, Operands], list[tuple[str, Tensor, Tensor]]]:
        """The layer's operands as the kernel will find them, and for each that must travel, its two ends."""
        staged, trips, offset = {}, [], 0
        for name, part in layer.items():
            tensors = {kind: tensor.view(-1)[part] for kind, tensor in operands[name]._asdict().items()}
            size = part.stop - part.start
            for kind, on_device in zip(self._streamed, buffer[:, offset : offset + size], strict=True):
                trips.append((kind, tensors[kind], on_device))
                tensors[kind] = on_device
            staged[name] = Operands(**tensors)
            offset += _aligned(size)
        return staged, trips


def layer_groups(sizes: dict[str, int]) -> list[Layer]:
    """A group for each block. Other parameters, such as a large embedding table, are cut to no more than a block."""
    blocks: dict[str, Layer] = {}
    others = {}
    for name, size in sizes.items():
        if not (block := re.match(r"layers\.\d+", name)):
            others[name] = size
        elif size:
            blocks.setdefault(block[0], {})[name] = slice(0, size)
    limit = _aligned(max((sum(part.stop for part in block.values()) for block in blocks.values()), default=1))
    pieces = [
        {name: slice(start, min(size, start + limit))}
        for name, size in others.items()
        for start in range(0, size, limit)
    ]
    return [*blocks.values(), *pieces]


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
