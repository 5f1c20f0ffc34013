"""Tensor parallelism as in Megatron: a sublayer's input is gathered, each rank does its columns, the outputs add up."""

import math
from typing import Any

from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Partial, Placement, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import loss_parallel
from torch.nn import functional as F

from recipe_worker.train.config import ModelConfig
from recipe_worker.train.experts import Experts, MixtureOfExperts
from recipe_worker.train.loss import cross_entropy
from recipe_worker.train.model import Decoder
from recipe_worker.train.shards import gather, joined, move

__all__ = ["distribute", "loss_parallel", "split_tensors", "vocabulary_loss"]

_BY_OUTPUT = ("embed_tokens", "lm_head", "q_proj", "k_proj", "v_proj", "gate_proj", "up_proj")
_PLACEMENTS = {**dict.fromkeys(_BY_OUTPUT, Shard(0)), "o_proj": Shard(1), "down_proj": Shard(1)}


def split_tensors(model: Decoder, mesh: DeviceMesh) -> None:
    config = model.config
    for name, module in model.named_modules():
        if not isinstance(module, Experts):
            distribute(module, mesh, [_PLACEMENTS.get(name.rpartition(".")[2], Replicate())])

    between = Shard(1) if config.sequence_parallel else Replicate()

    def gather_output(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return gather(output, mesh, between)

    def add_outputs(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return move(output, mesh, Partial(), between)

    if model.is_first:
        model.embed_tokens.first_token = mesh.get_local_rank() * math.ceil(config.vocab_size / config.tp)
        # FSDP warns about a module that returns a view.
        model.embed_tokens.register_forward_hook(lambda *call: add_outputs(*call).clone())
    for block in model.blocks:
        block.input_layernorm.register_forward_hook(gather_output)
        block.self_attn.register_forward_hook(add_outputs)
        if not isinstance(block.mlp, MixtureOfExperts):
            block.post_attention_layernorm.register_forward_hook(gather_output)
            block.mlp.register_forward_hook(add_outputs)
        elif not config.sequence_parallel:
            _share_tokens(block.mlp, mesh, len(model.rotation[0]))
    if model.is_last:
        model.norm.register_forward_hook(gather_output)


def distribute(module: nn.Module, mesh: DeviceMesh, placements: list[Placement]) -> None:
    for name, parameter in list(module.named_parameters(recurse=False)):
        setattr(module, name, nn.Parameter(distribute_tensor(parameter, mesh, placements, src_data_rank=None)))


def vocabulary_loss(logits: Tensor, targets: Tensor, mesh: DeviceMesh, config: ModelConfig) -> Tensor:
    """The mean loss from each rank's logits. `config.loss_parallel` needs `loss_parallel()` around it."""
    logits = logits.flatten(0, 1)
    if not config.loss_parallel:
        return cross_entropy(joined(logits, mesh, 1, config.vocab_size).full_tensor(), targets)
    loss: Any = F.cross_entropy(joined(logits.float(), mesh, 1, config.vocab_size), targets.flatten())
    return loss.to_local()


def _share_tokens(mixture: MixtureOfExperts, mesh: DeviceMesh, length: int) -> None:
    """Experts expect each token from one rank only, as sequence parallelism would have it."""
    mixture.register_forward_pre_hook(lambda _, inputs: move(inputs[0], mesh, Replicate(), Shard(1)))
    mixture.register_forward_hook(lambda _, inputs, output: joined(output, mesh, 1, length).full_tensor())
