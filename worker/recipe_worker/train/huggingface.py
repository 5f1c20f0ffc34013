"""Model folders of Transformers' Llama and Qwen2."""

import json
import shutil
from pathlib import Path

from torch import Tensor

from recipe_worker.errors import UserError
from recipe_worker.train.config import Section
from recipe_worker.train.shards import assign

_KEYS = {
    "num_layers": "num_hidden_layers",
    "hidden_size": "hidden_size",
    "ffn_hidden_size": "intermediate_size",
    "num_attention_heads": "num_attention_heads",
    "num_query_groups": "num_key_value_heads",
    "vocab_size": "vocab_size",
    "rotary_base": "rope_theta",
    "norm_epsilon": "rms_norm_eps",
    "tie_embeddings": "tie_word_embeddings",
}
# What a config.json means by leaving a key out.
_DEFAULTS = {"rope_theta": 10_000.0, "rms_norm_eps": 1e-6, "tie_word_embeddings": False}
# The only values of these keys that the decoder computes.
_FIXED = {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False, "use_sliding_window": False}


def load(folder: Path, parameters: dict[str, Tensor]) -> None:
    from safetensors import SafetensorError, safe_open

    missing = {_stored_name(name): parameter for name, parameter in parameters.items()}
    for path in sorted(folder.glob("model*.safetensors")):
        try:
            with safe_open(path, framework="pt") as file:
                for name in missing.keys() & set(file.keys()):
                    whole, parameter = file.get_tensor(name), missing.pop(name)
                    if whole.shape != parameter.shape:
                        raise UserError(f"{name} in {path} is {list(whole.shape)}, not {list(parameter.shape)}")
                    assign(parameter, whole)
        except (OSError, SafetensorError) as error:
            raise UserError(f"cannot read {path}: {error}") from error
    if missing:
        raise UserError(f"no model*.safetensors file in {folder} holds {next(iter(missing))}")


def save(folder: Path, weights: dict[str, Tensor], model: Section, end_token: int | None) -> None:
    from safetensors import SafetensorError
    from safetensors.torch import save_file

    family = "Qwen2" if model["qkv_bias"] else "Llama"
    config = {
        "architectures": [f"{family}ForCausalLM"],
        "model_type": family.lower(),
        **{theirs: model[ours] for ours, theirs in _KEYS.items()},
        "max_position_embeddings": model["seq_length"],
        "initializer_range": model["init_method_std"],
        "hidden_act": "silu",
        # Left out, these would be Llama 2's tokens 1 and 2, and generation would stop at the wrong one.
        "bos_token_id": None,
        "eos_token_id": end_token,
        "torch_dtype": str(next(iter(weights.values())).dtype).removeprefix("torch."),
    }
    stored = {_stored_name(name): weight for name, weight in weights.items()}
    try:
        save_file(stored, folder / "model.safetensors", metadata={"format": "pt"})
    except SafetensorError as error:
        raise OSError(f"cannot write the weights: {error}") from error
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    # safetensors makes a file that only its owner can read, whatever the umask.
    shutil.copymode(folder / "config.json", folder / "model.safetensors")


def require_same_model(found: Section, wanted: Section, source: Path) -> None:
    """Weights of the right shapes would load into a model with other heads, say, and compute something else."""
    keys = [key for key in (*_KEYS, "qkv_bias", "num_experts") if key in found and found[key] != wanted[key]]
    if keys:
        overrides = " ".join(f"model.{key}={json.dumps(found[key])}" for key in keys)
        raise UserError(f"{source} holds another model than the recipe's. To match it, set {overrides}")


def read_model(path: Path) -> Section:
    try:
        config = _DEFAULTS | json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    if config.get("model_type") not in ("llama", "qwen2"):
        raise UserError(f"{path} has the model_type {config.get('model_type')}, and only llama and qwen2 can be loaded")
    if config.get("quantization_config"):  # Its weights may have the right shapes, and mean nothing without scales.
        raise UserError(f"{path} describes a quantized model, which cannot be trained. Use the unquantized one")
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    config |= {"rope_type": rope.get("type", "default"), **rope}
    for key, value in {**_FIXED, "rope_type": "default"}.items():
        if config.get(key, value) != value:
            raise UserError(f"{path} has {key}={config[key]}, and the decoder computes only {key}={value}")
    config.setdefault("num_key_value_heads", config.get("num_attention_heads"))
    model = {ours: config.get(theirs) for ours, theirs in _KEYS.items()}
    return {**model, "qkv_bias": config["model_type"] == "qwen2", "num_experts": 0}


def _stored_name(name: str) -> str:
    return name if name.startswith("lm_head") else f"model.{name}"
