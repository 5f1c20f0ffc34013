"""Finds the files of a model's folder that hold its weights. It needs no PyTorch."""

from pathlib import Path

from recipe_worker.errors import UserError
from recipe_worker.train.huggingface.config import read_json


def weight_files(folder: Path) -> list[Path]:
    if (folder / "adapter_config.json").exists():
        raise UserError(f"{folder} has an adapter_config.json. Merge the adapter into the weights, or move it away")
    named = read_json(folder / "config.json").get("transformers_weights")
    names = [named] if named else ["model.safetensors", "model.safetensors.index.json"]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise UserError(
            f"{folder} has no {' and no '.join(names)}. If its weights are in another format, "
            "load them with Transformers and write them again with save_pretrained"
        )
    if path.suffix != ".json":
        return [path]
    return [folder / name for name in sorted(set(read_json(path).get("weight_map", {}).values()))]
