"""Divides a model over the ranks, along every axis but the pipeline's."""

import math

import torch
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy, fully_shard
from torch.distributed.tensor import Shard

from recipe_worker.train.config import ModelConfig
from recipe_worker.train.experts import MixtureOfExperts
from recipe_worker.train.model import Decoder
from recipe_worker.train.parallel.context import split_context
from recipe_worker.train.parallel.ranks import Ranks
from recipe_worker.train.parallel.tensor import distribute, split_tensors


class Layout:
    def __init__(self, config: ModelConfig, ranks: Ranks, dtype: torch.dtype) -> None:
        self._config = config
        # Context-parallel ranks hold the same weights and different tokens, so to FSDP they are data-parallel ranks.
        self.mesh = ranks.mesh(pp=config.pp, replicate=config.dp_replicate, shard=-1, tp=config.tp)
        if config.cp > 1:
            self._context = ranks.mesh(rest=-1, cp=config.cp, tp=config.tp)["cp"]
        self.expert_grad_scale = 1.0
        if config.num_experts:
            expert_ranks = config.ep * config.etp
            copies = math.gcd(config.dp_replicate, ranks.stage_size // expert_ranks)
            self._experts = ranks.mesh(pp=config.pp, replicate=copies, shard=-1, ep=config.ep, etp=config.etp)
            self._exchange = ranks.mesh(rest=-1, held=expert_ranks).get_group("held") if expert_ranks > 1 else None
            # FSDP averages over an expert's own copies, while its tokens come from all data-parallel ranks.
            self.expert_grad_scale = config.tp / expert_ranks
        self._precision = MixedPrecisionPolicy(dtype, torch.float32, cast_forward_inputs=False)
        on_gpu = ranks.device.type == "cuda"
        self._offload = CPUOffloadPolicy(pin_memory=on_gpu) if config.offload_params else OffloadPolicy()

    def apply(self, model: Decoder, length: int, compiled: bool) -> None:
        config = self._config
        if config.tp > 1:
            split_tensors(model, self.mesh["tp"])
        if config.cp > 1:
            split_context(model, self._context, length)
        if model.is_first and not config.tie_embeddings:
            self._shard(model.embed_tokens, self.mesh)
        for block in model.blocks:
            if isinstance(block.mlp, MixtureOfExperts):
                self._split_experts(block.mlp)
            if compiled:
                block.compile()
            self._shard(block, self.mesh)
        self._shard(model, self.mesh)

    def _split_experts(self, mixture: MixtureOfExperts) -> None:
        mixture.group = self._exchange
        # Compiled by PyTorch 2.11, routing across ranks gives wrong results. Its sizes change with each batch anyway.
        mixture.forward = torch.compiler.disable(mixture.forward)  # type: ignore[method-assign]
        split = {axis: Shard(dim) for dim, axis in enumerate(("ep", "etp")) if self._experts[axis].size() > 1}
        if split:
            distribute(mixture.experts, self._experts[tuple(split)], list(split.values()))
        # There may be fewer experts than ranks, but FSDP divides no other dimension unevenly.
        even = self._config.hidden_size % self._experts["shard"].size() == 0
        self._shard(mixture.experts, self._experts, dim=2 if even else 0)

    def _shard(self, module: nn.Module, mesh: DeviceMesh, dim: int = 0) -> None:
        fully_shard(
            module,
            mesh=mesh["replicate", "shard"] if mesh["replicate"].size() > 1 else mesh["shard"],
            # A pipeline would gather the weights anew for each micro batch, and the root's are needed again at once.
            reshard_after_forward=self._config.pp == 1 and not isinstance(module, Decoder),
            shard_placement_fn=lambda _: Shard(dim),
            mp_policy=self._precision,
            offload_policy=self._offload,
        )
