"""The decoder. Its parameters have the names that Transformers gives them in Llama and Qwen."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from recipe_worker.train.config import DTYPES, ModelConfig, Section
from recipe_worker.train.experts import MixtureOfExperts
from recipe_worker.train.layers import Embedding, Linear, RMSNorm, on_recent_gpu, project

Rotation = tuple[Tensor, Tensor]


class Decoder(nn.Module):
    """The whole model, or one stage of a pipeline. Its weights are left unset: see `weights.py`."""

    def __init__(self, stage: int = 0, **keys: Any) -> None:
        super().__init__()
        self.config = config = ModelConfig(**keys)
        stages = config.pp * config.vpp
        depth = config.num_layers // stages
        self.stage, self.is_first, self.is_last = stage, stage == 0, stage == stages - 1
        if self.is_first:
            self.embed_tokens = Embedding(config.vocab_size, config.hidden_size)
        # Keyed by the index in the whole model, so that names do not depend on the layout.
        self.layers = nn.ModuleDict({str(stage * depth + index): Block(config) for index in range(depth)})
        if self.is_last:
            self.norm = RMSNorm(config)
            if not config.tie_embeddings:
                self.lm_head = Linear(config.hidden_size, config.vocab_size)

    @property
    def blocks(self) -> list["Block"]:
        return [module for module in self.layers.values() if isinstance(module, Block)]

    def set_positions(self, positions: Tensor) -> None:
        """Says where in the sequence this rank's tokens lie. The tables are no buffers, so that they stay fp32."""
        size = self.config.head_size
        exponents = torch.arange(0, size, 2, device=positions.device) / size
        frequencies = 1 / self.config.rotary_base**exponents
        if self.config.rope_scaling:
            frequencies = _slowed(frequencies, self.config.rope_scaling)
        angles = torch.outer(positions.float(), frequencies)[:, None]
        self.rotation: Rotation = (angles.cos(), angles.sin())

    def forward(self, x: Tensor, documents: Tensor | None = None) -> Tensor:
        """From tokens to logits, or for a stage, from and to the activations that its neighbours exchange.

        With `documents`, a token attends only to those that have the same number there.
        """
        if self.is_first:
            x = self.embed_tokens(x)
        mask = None if documents is None else document_mask(documents, x.dtype)
        for block in self.layers.values():
            x = block(x, self.rotation, mask)
        if self.is_last:
            return project(self.norm(x), self.embed_tokens if self.config.tie_embeddings else self.lm_head)[0]
        return x.to(DTYPES[self.config.pipeline_dtype]) if self.config.pipeline_dtype else x


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.input_layernorm = RMSNorm(config)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = RMSNorm(config)
        self.mlp = MixtureOfExperts(config) if config.num_experts else FeedForward(config)

    def forward(self, x: Tensor, rotation: Rotation, mask: Tensor | None) -> Tensor:
        if self.config.activation_checkpointing and torch.is_grad_enabled():
            return checkpoint(self._sublayers, x, rotation, mask, use_reentrant=False, preserve_rng_state=False)
        return self._sublayers(x, rotation, mask)

    def _sublayers(self, x: Tensor, rotation: Rotation, mask: Tensor | None) -> Tensor:
        x = x.to(self.input_layernorm.weight.dtype)  # The stage before may have sent it as another type.
        x = x + self.self_attn(self.input_layernorm(x), rotation, mask)
        return x + self.mlp(self.post_attention_layernorm(x))


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width, query_width = config.hidden_size, config.num_attention_heads * config.head_size
        key_width = config.num_query_groups * config.head_size
        self.q_proj = Linear(width, query_width, config.qkv_bias)
        self.k_proj = Linear(width, key_width, config.qkv_bias)
        self.v_proj = Linear(width, key_width, config.qkv_bias)
        self.o_proj = Linear(query_width, width)
        if config.qk_norm:
            self.q_norm, self.k_norm = RMSNorm(config, per_head=True), RMSNorm(config, per_head=True)
        self.attend: Callable[..., Tensor] = causal_attention

    def forward(self, x: Tensor, rotation: Rotation, mask: Tensor | None) -> Tensor:
        projected = project(x, self.q_proj, self.k_proj, self.v_proj)
        q, k, v = (heads.unflatten(-1, (-1, self.config.head_size)) for heads in projected)
        if self.config.qk_norm:
            q, k = self.q_norm(q), self.k_norm(k)
        q, k = _rotate(q, rotation), _rotate(k, rotation)
        mixed = self.attend(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), mask)
        return project(mixed.transpose(1, 2).flatten(2), self.o_proj)[0]


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.gate_proj = Linear(config.hidden_size, config.ffn_hidden_size)
        self.up_proj = Linear(config.hidden_size, config.ffn_hidden_size)
        self.down_proj = Linear(config.ffn_hidden_size, config.hidden_size)

    def forward(self, x: Tensor) -> Tensor:
        (gate,), (up,) = project(x, self.gate_proj), project(x, self.up_proj)
        return project(F.silu(gate) * up, self.down_proj)[0]


def causal_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    if q.is_cuda and (mask is not None or q.dtype == torch.float32 or not on_recent_gpu(q.device)):
        # No fused kernel takes grouped heads here, and the fallback would hold every attention weight.
        k, v = one_per_query_head(k, q), one_per_query_head(v, q)
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None, enable_gqa=k.shape != q.shape)


def one_per_query_head(groups: Tensor, q: Tensor) -> Tensor:
    return groups.repeat_interleave(q.shape[1] // groups.shape[1], dim=1)


def document_mask(documents: Tensor, dtype: torch.dtype) -> Tensor:
    """It is added to the scores. From a mask of booleans, every block would make and keep such a tensor of its own."""
    visible = (documents[:, :, None] == documents[:, None, :]).tril()[:, None]
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -math.inf)


def _slowed(frequencies: Tensor, scaling: Section) -> Tensor:
    """Llama 3.1's rule: the fewer turns a frequency made over the original context, the more it is slowed."""
    turns = frequencies * (scaling["original_seq_length"] / (2 * math.pi))
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    return torch.lerp(frequencies / scaling["factor"], frequencies, ((turns - low) / (high - low)).clamp(0, 1))


def _rotate(x: Tensor, rotation: Rotation) -> Tensor:
    cos, sin = rotation
    first, second = x.chunk(2, dim=-1)
    return torch.cat([(first * cos - second * sin).to(x.dtype), (second * cos + first * sin).to(x.dtype)], dim=-1)
