"""Reads the weights that Transformers would read from a folder, whatever else lies in it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from recipe_worker.errors import UserError
from recipe_worker.train.huggingface.config import Keys, read_model, require_same_model
from recipe_worker.train.huggingface.weight_files import weight_files
from recipe_worker.train.shards import assign

# What to fetch of a model on the Hub. Some also hold their weights in other formats, which are as large again.
HUB_FILES = ("config.json", "adapter_config.json", "model*.safetensors", "model.safetensors.index.json")
_TABLE, _HEAD = "embed_tokens.weight", "lm_head.weight"


class ModelFolder:
    def __init__(self, folder: Path) -> None:
        self._folder, self.model = folder, read_model(folder)
        # Each tensor's file and its name there, by the decoder's name for it.
        self._places: dict[str, tuple[Path, str]] = {}
        for path in weight_files(folder):
            with _opened(path) as file:
                for stored in file.keys():  # noqa: SIM118, since this file is no mapping
                    other, _ = self._places.setdefault(stored.removeprefix("model."), (path, stored))
                    if other != path:
                        raise UserError(f"both {other} and {path.name} hold {stored}. Save or download the model again")
        if self.model["tie_embeddings"] and _HEAD in self._places:
            self._places.setdefault(_TABLE, self._places[_HEAD])

    def require_fit(self, wanted: Keys) -> None:
        # Where the stored output layer is not the embedding table, Transformers unties them whatever the config says.
        tied = self.model["tie_embeddings"] and (
            _HEAD not in self._places or torch.equal(self._read(_HEAD), self._read(_TABLE))
        )
        require_same_model(self.model | {"tie_embeddings": tied}, wanted, self._folder)
        for name in self._places if self.model["qkv_bias"] else ():
            if name.endswith("o_proj.bias") and self._read(name).any():
                raise UserError(f"{self._folder} holds {name}, and the decoder has no bias on its attention's output")

    def load_into(self, parameters: dict[str, Tensor]) -> None:
        for name, parameter in parameters.items():
            whole = self._read(name)
            if whole.shape != parameter.shape:
                raise UserError(f"{name} in {self._folder} is {list(whole.shape)}, not {list(parameter.shape)}")
            assign(parameter, whole)

    def _read(self, name: str) -> Tensor:
        if name not in self._places:
            raise UserError(f"the weights in {self._folder} lack {name}. Save or download the model again")
        path, stored = self._places[name]
        with _opened(path) as file:
            return file.get_tensor(stored)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="pt") as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
