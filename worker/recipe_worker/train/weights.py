"""The weights that a new run starts from: drawn from its seed, or those that `checkpoint.load_from` names."""

import contextlib
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from recipe_worker.errors import UserError
from recipe_worker.train import huggingface
from recipe_worker.train.checkpoints.folder import Checkpoint, candidates_at, load_first
from recipe_worker.train.checkpoints.storage import read_tensors
from recipe_worker.train.config import Section
from recipe_worker.train.shards import assign
from recipe_worker.train.trainer import Trainer

_FREE_TO_CHANGE = ("rotary_base", "norm_epsilon", "moe_router_topk")


def check_first_weights(config: Section) -> None:
    """Comes before the data is tokenized, which may take hours."""
    if config["checkpoint"]["load_from"] is not None:
        with _source(config) as source:
            if not _is_matching_hugging_face(source, config["model"]):
                load_first(candidates_at(source), partial(_require_same_model, model=config["model"]), lambda _: None)


def set_first_weights(trainer: Trainer, notice: Callable[[str], None]) -> None:
    config = trainer.config
    if config["checkpoint"]["load_from"] is None:
        for name, parameter in trainer.parameters.items():
            assign(
                parameter, _draw(name, parameter.shape, config["trainer"]["seed"], config["model"]["init_method_std"])
            )
        return
    with _source(config) as source:
        checkpoint = None
        if not trainer.ranks.on_first(lambda: _is_matching_hugging_face(source, config["model"])):
            checkpoint = _load_checkpoint(trainer, source, notice)
            changes = _changed_settings(checkpoint.metadata, config)
        else:
            huggingface.load(source, trainer.parameters)
            # A copy of the folder's tokenizer may have any name, but bytes is surely another.
            differs = config["data"]["tokenizer"] == "bytes" and (source / "tokenizer.json").exists()
            changes = [f"data.tokenizer={source}"] if differs else []
    notice(f"starting from the weights of {checkpoint.path if checkpoint else source}")
    if changes:
        notice(f"those weights were trained with other settings than this run's: {' '.join(changes)}")


@contextlib.contextmanager
def _source(config: Section) -> Iterator[Path]:
    try:
        yield Path(config["checkpoint"]["load_from"]).expanduser()
    except UserError as error:
        raise UserError(f"checkpoint.load_from: {error}") from error


def _is_matching_hugging_face(source: Path, model: Section) -> bool:
    """Whether it is a Hugging Face folder. One that holds another model is refused."""
    if found := (source / "config.json").exists():
        huggingface.require_same_model(huggingface.read_model(source / "config.json"), model, source)
    return found


def _require_same_model(checkpoint: Checkpoint, model: Section) -> None:
    saved = {key: value for key, value in checkpoint.metadata["model"].items() if key not in _FREE_TO_CHANGE}
    huggingface.require_same_model(saved, model, checkpoint.path)


def _load_checkpoint(trainer: Trainer, source: Path, notice: Callable[[str], None]) -> Checkpoint:
    def load(checkpoint: Checkpoint) -> None:
        _require_same_model(checkpoint, trainer.config["model"])
        read_tensors(checkpoint, trainer.weights())

    # The run there may be saving, so all ranks take rank 0's view of it.
    candidates = trainer.ranks.on_first(lambda: candidates_at(source))
    return load_first(candidates, load, notice)[0]


def _changed_settings(metadata: Section, config: Section) -> list[str]:
    """What the checkpoint's run had, where this one differs in a way that leaves the shapes alone."""
    pairs = {f"model.{key}": (metadata["model"][key], config["model"][key]) for key in _FREE_TO_CHANGE}
    pairs["data.tokenizer"] = (metadata["tokenizer"], config["data"]["tokenizer"])
    return [f"{key}={then}" for key, (then, now) in pairs.items() if then != now]


def _draw(name: str, shape: torch.Size, seed: int, std: float) -> Tensor:
    """The whole tensor, from a generator of its own, so that no layout or device changes it."""
    if len(shape) == 1:
        return torch.zeros(shape) if name.endswith("bias") else torch.ones(shape)
    generator = torch.Generator().manual_seed(zlib.crc32(f"{seed} {name}".encode()))
    return torch.empty(shape).normal_(std=std, generator=generator)
