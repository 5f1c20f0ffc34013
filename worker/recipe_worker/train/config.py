"""The trainer's settings. The compiler has checked them, so nothing here does."""

from dataclasses import dataclass
from typing import Any

import torch

Section = dict[str, Any]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


@dataclass(frozen=True)
class ModelConfig:
    """The keys of `model`, of `parallel`, and one of `trainer`. Each module holds it, for `modelAttributes`."""

    num_layers: int
    hidden_size: int
    ffn_hidden_size: int
    num_attention_heads: int
    num_query_groups: int
    vocab_size: int
    seq_length: int
    rotary_base: float
    init_method_std: float
    norm_epsilon: float
    qkv_bias: bool
    tie_embeddings: bool
    num_experts: int
    moe_router_topk: int
    head_size: int = 0
    qk_norm: bool = False
    rope_scaling: Section | None = None
    moe_aux_loss_coeff: float = 0

    tp: int = 1
    pp: int = 1
    vpp: int = 1
    cp: int = 1
    ep: int = 1
    etp: int = 1
    dp_replicate: int = 1
    dp_shard: int = 1
    sequence_parallel: bool = False
    loss_parallel: bool = False
    pipeline_dtype: str | None = None
    offload_params: bool = False
    order: str = "tp-cp-ep-dp-pp"

    activation_checkpointing: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "head_size", self.head_size or self.hidden_size // self.num_attention_heads)


def model_keys(config: Section) -> Section:
    return {key: value for key, value in config["model"].items() if key != "_target_"}
