"""The weights that a new run starts from: drawn from its seed, or those that `checkpoint.load_from` names."""

import contextlib
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from recipe_worker import hub
from recipe_worker.data.tokenizer import read_definition
from recipe_worker.errors import UserError
from recipe_worker.train.checkpoints.folder import Checkpoint, candidates_at, load_first
from recipe_worker.train.checkpoints.storage import read_tensors
from recipe_worker.train.config import Section
from recipe_worker.train.huggingface.config import overrides_to_match, require_same_model
from recipe_worker.train.huggingface.load import HUB_FILES, ModelFolder
from recipe_worker.train.shards import assign
from recipe_worker.train.trainer import Trainer

_FREE_TO_CHANGE = ("rotary_base", "rope_scaling", "norm_epsilon", "moe_router_topk")


def check_first_weights(config: Section) -> None:
    """Comes before the data is tokenized, which may take hours."""
    if config["checkpoint"]["load_from"] is not None:
        with _source(config) as source:
            if _is_hugging_face(source):
                ModelFolder(source).require_fit(config["model"])
            else:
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
        if not _is_hugging_face(source):
            checkpoint = _load_checkpoint(trainer, source, notice)
            context_length = checkpoint.context_length
            changes = _changed_settings(checkpoint.metadata, config)
        else:
            folder = ModelFolder(source)
            trainer.ranks.on_first(lambda: folder.require_fit(config["model"]))
            folder.load_into(trainer.parameters)
            context_length = folder.model["seq_length"]
            own = source / "tokenizer.json"
            differs = own.exists() and read_definition(own)[1] != trainer.data.tokenizer_digest
            changes = [f"data.tokenizer={source}"] if differs else []
    trainer.context_length = max(trainer.context_length, context_length)
    notice(f"starting from the weights of {checkpoint.path if checkpoint else source}")
    if changes:
        notice(f"those weights were trained with other settings than this run's: {' '.join(changes)}")


@contextlib.contextmanager
def _source(config: Section) -> Iterator[Path]:
    source = config["checkpoint"]["load_from"]
    try:
        yield hub.download(source, HUB_FILES) if source.startswith(hub.SCHEME) else Path(source).expanduser()
    except UserError as error:
        raise UserError(f"checkpoint.load_from: {error}") from error


def _is_hugging_face(source: Path) -> bool:
    return (source / "config.json").exists()


def _require_same_model(checkpoint: Checkpoint, model: Section) -> None:
    require_same_model(checkpoint.metadata["model"], model, checkpoint.path, free=_FREE_TO_CHANGE)


def _load_checkpoint(trainer: Trainer, source: Path, notice: Callable[[str], None]) -> Checkpoint:
    def load(checkpoint: Checkpoint) -> None:
        _require_same_model(checkpoint, trainer.config["model"])
        read_tensors(checkpoint, trainer.weights())

    # The run there may be saving, so all ranks take rank 0's view of it.
    candidates = trainer.ranks.on_first(lambda: candidates_at(source))
    return load_first(candidates, load, notice)[0]


def _changed_settings(metadata: Section, config: Section) -> list[str]:
    """What the checkpoint's run had, where this one differs in a way that leaves the shapes alone."""
    changes = overrides_to_match(metadata["model"], config["model"], _FREE_TO_CHANGE)
    if metadata["tokenizer"] != config["data"]["tokenizer"]:
        changes.append(f"data.tokenizer={metadata['tokenizer']}")
    return changes


def _draw(name: str, shape: torch.Size, seed: int, std: float) -> Tensor:
    """The whole tensor, from a generator of its own, so that no layout or device changes it."""
    if len(shape) == 1:
        return torch.zeros(shape) if name.endswith("bias") else torch.ones(shape)
    generator = torch.Generator().manual_seed(zlib.crc32(f"{seed} {name}".encode()))
    return torch.empty(shape).normal_(std=std, generator=generator)
