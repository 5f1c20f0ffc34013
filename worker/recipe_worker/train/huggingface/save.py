"""Writes a folder from which Transformers computes the run's logits, and its token ids."""

import json
import shutil
from pathlib import Path

from torch import Tensor

from recipe_worker.data.chat_template import end_of_turn
from recipe_worker.data.tokenizer import COMPANIONS, Tokenizer
from recipe_worker.train.huggingface.config import Keys, config_of


def save(folder: Path, weights: dict[str, Tensor], model: Keys, tokenizer: Tokenizer | None) -> None:
    from safetensors import SafetensorError
    from safetensors.torch import save_file

    family = _family(model, tokenizer)
    stored = {name if name.startswith("lm_head") else f"model.{name}": weight for name, weight in weights.items()}
    if model["qkv_bias"] and family != "Qwen2":
        # The other families have a bias on all four projections of the attention, or on none.
        outputs = {name: weight for name, weight in stored.items() if name.endswith("o_proj.weight")}
        stored |= {name.replace("weight", "bias"): weight.new_zeros(len(weight)) for name, weight in outputs.items()}
    try:
        save_file(stored, folder / "model.safetensors", metadata={"format": "pt"})
    except SafetensorError as error:
        raise OSError(f"cannot write the weights: {error}") from error
    config = config_of(model, family) | {
        # Left out, these would be Llama 2's tokens 1 and 2, and generation would stop at the wrong one.
        "bos_token_id": tokenizer and tokenizer.start_of_document,
        "eos_token_id": tokenizer and tokenizer.end_of_document,
        "torch_dtype": str(weights["norm.weight"].dtype).removeprefix("torch."),
    }
    _write_json(folder / "config.json", config)
    # safetensors makes a file that only its owner can read, whatever the umask.
    shutil.copymode(folder / "config.json", folder / "model.safetensors")
    if tokenizer:
        _copy_tokenizer(tokenizer, folder, model["seq_length"])
        if (closer := end_of_turn(tokenizer)) not in (None, tokenizer.end_of_document):
            stops = [token for token in (tokenizer.end_of_document, closer) if token is not None]
            generation = {"bos_token_id": tokenizer.start_of_document, "eos_token_id": stops}
            _write_json(folder / "generation_config.json", generation)


def _family(model: Keys, tokenizer: Tokenizer | None) -> str:
    if model.get("qk_norm"):
        return "Qwen3"
    # Transformers splits the text of any Qwen2 model by Qwen's rules, whatever tokenizer the folder holds.
    suits_qwen2 = tokenizer is None or tokenizer.file is None or _is_qwens(tokenizer)
    return "Qwen2" if model["qkv_bias"] and suits_qwen2 else "Llama"


def _is_qwens(tokenizer: Tokenizer) -> bool:
    return str(tokenizer.settings.get("tokenizer_class")).startswith("Qwen2")


def _copy_tokenizer(tokenizer: Tokenizer, folder: Path, context_length: int) -> None:
    if tokenizer.file is None:
        return
    shutil.copyfile(tokenizer.file, folder / f"tokenizer{tokenizer.file.suffix}")
    for companion in filter(Path.is_file, map(tokenizer.file.with_name, COMPANIONS)):
        shutil.copyfile(companion, folder / companion.name)
    if tokenizer.file.suffix == ".json" and not _is_qwens(tokenizer):
        # This class follows tokenizer.json, as the run did. The others put in their own rules for splitting text.
        settings = {"model_max_length": context_length} | tokenizer.settings
        _write_json(folder / "tokenizer_config.json", settings | {"tokenizer_class": "PreTrainedTokenizerFast"})


def _write_json(path: Path, content: Keys) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")
