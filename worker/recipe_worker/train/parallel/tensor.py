"""Tensor parallelism as in Megatron: a sublayer's input is gathered, each rank does its columns, the outputs add up."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Partial, Placement, Replicate, Shard, distribute_tensor

from recipe_worker.train.config import ModelConfig
from recipe_worker.train.experts import Experts, MixtureOfExperts
from recipe_worker.train.loss import IGNORED, cross_entropy, in_chunks
from recipe_worker.train.model import Decoder
from recipe_worker.train.shards import gather, joined, move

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
        model.embed_tokens.first_token = _first_token(config, mesh)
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
    """The mean loss, from each rank's columns of the logits."""
    logits, targets = logits.flatten(0, 1), targets.flatten()
    if config.loss_parallel:
        return _ParallelCrossEntropy.apply(logits, targets - _first_token(config, mesh), targets != IGNORED, mesh)
    return cross_entropy(joined(logits, mesh, 1, config.vocab_size).full_tensor(), targets)


class _ParallelCrossEntropy(torch.autograd.Function):
    """The ranks exchange two numbers a token. PyTorch's `loss_parallel` would hold three fp32 copies of the logits."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, columns: Tensor, counts: Tensor, mesh: DeviceMesh) -> Tensor:
        held = ((columns >= 0) & (columns < logits.shape[1]))[:, None]
        columns = columns[:, None] * held
        own_sums = torch.cat([rows.float().logsumexp(1, keepdim=True) for (rows,) in in_chunks(logits)])
        own = torch.stack([own_sums, logits.gather(1, columns).float() * held])
        sums, wanted = move(own, mesh, Shard(2), Replicate())
        log_total = sums.logsumexp(1, keepdim=True)
        ctx.save_for_backward(logits, columns, held, log_total, counts[:, None])
        return ((log_total - wanted.sum(1, keepdim=True)) * counts[:, None]).mean()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        grad = torch.empty_like(ctx.saved_tensors[0])
        for result, rows, columns, held, log_total, counts in in_chunks(grad, *ctx.saved_tensors):
            errors = (rows - log_total).exp_().scatter_add_(1, columns, -held.float())
            torch.mul(errors, counts * grads[0] / len(grad), out=result)
        return grad, None, None, None


def _first_token(config: ModelConfig, mesh: DeviceMesh) -> int:
    return mesh.get_local_rank() * math.ceil(config.vocab_size / config.tp)


def _share_tokens(mixture: MixtureOfExperts, mesh: DeviceMesh, length: int) -> None:
    """Experts expect each token from one rank only, as sequence parallelism would have it."""
    mixture.register_forward_pre_hook(lambda _, inputs: move(inputs[0], mesh, Replicate(), Shard(1)))
    mixture.register_forward_hook(lambda _, inputs, output: joined(output, mesh, 1, length).full_tensor())
