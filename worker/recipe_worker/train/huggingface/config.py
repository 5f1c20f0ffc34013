"""Between `config.json` and the keys of `model`. It needs no PyTorch."""

import json
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError

Keys = dict[str, Any]

_NAMES = {
    "num_layers": "num_hidden_layers",
    "hidden_size": "hidden_size",
    "ffn_hidden_size": "intermediate_size",
    "num_attention_heads": "num_attention_heads",
    "num_query_groups": "num_key_value_heads",
    "vocab_size": "vocab_size",
    "seq_length": "max_position_embeddings",
    "rotary_base": "rope_theta",
    "norm_epsilon": "rms_norm_eps",
    "tie_embeddings": "tie_word_embeddings",
}
_SCALING_NAMES = {
    "factor": "factor",
    "low_freq_factor": "low_freq_factor",
    "high_freq_factor": "high_freq_factor",
    "original_seq_length": "original_max_position_embeddings",
}
# What a config.json means by leaving a key out, in all families and in each.
_DEFAULTS = {"rope_theta": 10_000.0, "rms_norm_eps": 1e-6, "tie_word_embeddings": False}
_FAMILIES: dict[str, Keys] = {
    "llama": {"max_position_embeddings": 2048},
    "qwen2": {"max_position_embeddings": 32_768, "num_key_value_heads": 32},
    "qwen3": {"max_position_embeddings": 32_768, "num_key_value_heads": 32, "head_dim": 128},
}
# The only values of these keys that the decoder computes.
_FIXED = {"hidden_act": "silu", "mlp_bias": False, "use_sliding_window": False, "partial_rotary_factor": 1}
_MUST_MATCH = (*(key for key in _NAMES if key != "seq_length"), "qkv_bias", "num_experts", "head_size", "qk_norm")


def read_json(path: Path) -> Keys:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {path}: {error}") from error


def read_model(folder: Path) -> Keys:
    """The keys of `model` that compute what this folder's `config.json` describes."""
    path = folder / "config.json"
    config = read_json(path)
    if (family := config.get("model_type")) not in _FAMILIES:
        raise UserError(f"{path} has the model_type {family}, and only {', '.join(_FAMILIES)} can be loaded")
    if config.get("quantization_config"):  # Its weights may have the right shapes, and mean nothing without scales.
        raise UserError(f"{path} describes a quantized model, which cannot be trained. Use the unquantized one")
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    config = _DEFAULTS | _FAMILIES[family] | config | {"rope_type": rope.get("type", "default")} | rope
    for key, value in _FIXED.items():
        if config.get(key) not in (None, value):
            raise UserError(f"{path} has {key}={config[key]}, and the decoder computes only {key}={value}")
    if config["rope_type"] not in ("default", "llama3"):
        raise UserError(f"{path} has rope_type={config['rope_type']}, and the decoder computes only default and llama3")
    config["num_key_value_heads"] = config.get("num_key_value_heads") or config.get("num_attention_heads")
    config.setdefault("original_max_position_embeddings", config["max_position_embeddings"])
    try:
        model = {ours: config[theirs] for ours, theirs in _NAMES.items()}
        if config["rope_type"] == "llama3":
            model["rope_scaling"] = {ours: config[theirs] for ours, theirs in _SCALING_NAMES.items()}
    except KeyError as error:
        raise UserError(f"{path} does not give {error.args[0]}. Add it") from error
    if config.get("head_dim") not in (None, _usual_head_size(model)):
        model["head_size"] = config["head_dim"]
    if family == "qwen3":
        model["qk_norm"] = True
    return model | {"qkv_bias": family == "qwen2" or bool(config.get("attention_bias")), "num_experts": 0}


def config_of(model: Keys, family: str) -> Keys:
    """The `config.json` of a model with these keys, in a family such as `Llama`."""
    config = {
        "architectures": [f"{family}ForCausalLM"],
        "model_type": family.lower(),
        **{theirs: model[ours] for ours, theirs in _NAMES.items()},
        "head_dim": _filled(model)["head_size"],
        "initializer_range": model["init_method_std"],
        "hidden_act": "silu",
    }
    if family != "Qwen2":
        config["attention_bias"] = model["qkv_bias"]
    if scaling := model.get("rope_scaling"):
        factors = {theirs: float(scaling[ours]) for ours, theirs in _SCALING_NAMES.items()}
        length = {"original_max_position_embeddings": scaling["original_seq_length"]}
        config["rope_scaling"] = {"rope_type": "llama3", **factors, **length}
    return config


def overrides_to_match(found: Keys, wanted: Keys, keys: tuple[str, ...]) -> list[str]:
    """What would give a recipe, whose model is `wanted`, the values that `found` has for these keys."""
    # A head size that the recipe leaves unset follows the other keys, once they match.
    wanted = _filled(wanted | {"head_size": wanted.get("head_size") or _usual_head_size(found)})
    found, overrides = _filled(found), []
    for key in keys:
        if found[key] != wanted[key]:
            parts = {f".{name}": part for name, part in found[key].items()} if isinstance(found[key], dict) else None
            overrides += [f"model.{key}{name}={json.dumps(part)}" for name, part in (parts or {"": found[key]}).items()]
    return overrides


def require_same_model(found: Keys, wanted: Keys, source: Path, free: tuple[str, ...] = ()) -> None:
    """Weights of the right shapes would load into a model with other heads, say, and compute something else."""
    keys = tuple(key for key in (*_MUST_MATCH, "rope_scaling") if key not in free)
    if overrides := overrides_to_match(found, wanted, keys):
        raise UserError(f"{source} holds another model than the recipe's. To match it, set {' '.join(overrides)}")


def _filled(model: Keys) -> Keys:
    """With the keys that a plan may leave out."""
    head_size = model.get("head_size") or _usual_head_size(model)
    return {"qk_norm": False, "rope_scaling": None} | model | {"head_size": head_size}


def _usual_head_size(model: Keys) -> int:
    return model["hidden_size"] // model["num_attention_heads"]
