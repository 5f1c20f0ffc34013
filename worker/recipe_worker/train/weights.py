"""The weights that a new run starts from: drawn from its seed, or those that `checkpoint.load_from` names."""

import zlib
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from recipe_worker.errors import UserError
from recipe_worker.train import huggingface
from recipe_worker.train.checkpoints.folder import find_checkpoint
from recipe_worker.train.checkpoints.storage import read_tensors
from recipe_worker.train.shards import assign
from recipe_worker.train.trainer import Trainer

_FREE_TO_CHANGE = ("rotary_base", "norm_epsilon")


def set_first_weights(trainer: Trainer, notice: Callable[[str], None]) -> None:
    config = trainer.config
    if config["checkpoint"]["load_from"] is None:
        for name, parameter in trainer.parameters.items():
            assign(
                parameter, _draw(name, parameter.shape, config["trainer"]["seed"], config["model"]["init_method_std"])
            )
        return
    source = Path(config["checkpoint"]["load_from"]).expanduser()
    try:
        if (source / "config.json").exists():
            huggingface.load(source, trainer.parameters, config["model"])
        else:
            checkpoint = trainer.ranks.on_first(lambda: find_checkpoint(source, notice))
            source = checkpoint.path
            saved = {key: value for key, value in checkpoint.metadata["model"].items() if key not in _FREE_TO_CHANGE}
            huggingface.require_same_model(saved, config["model"], source)
            read_tensors(source, trainer.weights())
    except UserError as error:
        raise UserError(f"checkpoint.load_from: {error}") from error
    notice(f"starting from the weights of {source}")


def _draw(name: str, shape: torch.Size, seed: int, std: float) -> Tensor:
    """The whole tensor, from a generator of its own, so that no layout or device changes it."""
    if len(shape) == 1:
        return torch.zeros(shape) if name.endswith("bias") else torch.ones(shape)
    generator = torch.Generator().manual_seed(zlib.crc32(f"{seed} {name}".encode()))
    return torch.empty(shape).normal_(std=std, generator=generator)
