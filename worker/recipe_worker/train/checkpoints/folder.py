"""Checkpoints as folders: their names, their markers, and whether they are whole.

Whatever is being written or removed has a marker file beside it, so a kill at any moment leaves nothing that looks
finished and is not.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from recipe_worker.errors import UserError
from recipe_worker.events import parse_json
from recipe_worker.train.config import Section

FORMAT = 1
LAST = "-last"
UNFINISHED = "-unfinished"
_NAME = re.compile(r".+--val_loss=.+-step=(\d+)-consumed_samples=\d+(-last)?")


@dataclass
class Checkpoint:
    path: Path
    step: int
    metadata: Section = field(default_factory=dict)
    problem: str | None = None
    unfinished: bool = False

    @property
    def is_last(self) -> bool:
        return self.path.name.endswith(LAST)


def name_of(stem: str, val_loss: float, step: int, consumed_samples: int) -> str:
    """NeMo's name, in which steps count from 0."""
    return f"{stem}--val_loss={val_loss:.2f}-step={step - 1}-consumed_samples={consumed_samples}"


def list_checkpoints(folder: Path) -> list[Checkpoint]:
    """Newest first. A marker whose folder is not there counts as an unfinished checkpoint."""
    names = {path.name.removesuffix(UNFINISHED) for path in folder.iterdir()} if folder.is_dir() else set()
    found = [inspect(folder / name, int(match[1]) + 1) for name in sorted(names) if (match := _NAME.fullmatch(name))]
    return sorted(found, key=lambda checkpoint: (checkpoint.step, checkpoint.is_last), reverse=True)


def find_checkpoint(source: Path, notice: Callable[[str], None]) -> Checkpoint:
    """The checkpoint at `source`, or the newest whole one of the run there."""
    source = source.parent if source.name == "weights" else source
    if (source / "weights").is_dir():
        candidates = [inspect(source, 0)]
    else:
        candidates = list_checkpoints(source / "checkpoints") or list_checkpoints(source)
    for index, checkpoint in enumerate(candidates):
        if checkpoint.problem is None:
            for skipped in candidates[:index]:
                notice(f"skipped the checkpoint {skipped.path.name}: {skipped.problem}")
            return checkpoint
    if candidates:
        raise UserError(f"{source} has no usable checkpoint:{problems(candidates)}")
    what = "holds no checkpoint" if source.exists() else "does not exist"
    raise UserError(f"{source.absolute()} {what}")


def problems(checkpoints: list[Checkpoint]) -> str:
    return "".join(f"\n  {checkpoint.path.name}: {checkpoint.problem}" for checkpoint in checkpoints)


def inspect(path: Path, step: int) -> Checkpoint:
    if marker_of(path).exists():
        return Checkpoint(path, step, problem="it was not finished", unfinished=True)
    try:
        metadata = parse_json((path / "weights/metadata.json").read_bytes())
        if metadata["format"] > FORMAT:
            raise UserError(
                f"the checkpoint {path} has format {metadata['format']}, and this version of recipe reads format "
                f"{FORMAT}. Upgrade recipe-run"
            )
        return Checkpoint(path, metadata["step"], metadata, _first_flaw(path / "weights", metadata["files"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        return Checkpoint(path, step, problem=f"weights/metadata.json cannot be read ({type(error).__name__}: {error})")


def marker_of(path: Path) -> Path:
    return path.with_name(path.name + UNFINISHED)


@contextlib.contextmanager
def marked(path: Path) -> Iterator[None]:
    marker_of(path).touch()
    yield
    marker_of(path).unlink()


def remove(path: Path) -> None:
    with marked(path):
        if path.is_symlink():
            path.unlink()
        elif path.exists():
            shutil.rmtree(path)


def duplicate(source: Path, path: Path) -> None:
    """Gives a checkpoint a second name, which costs no space where the file system has hard links."""
    with marked(path):
        shutil.copytree(source, path, copy_function=_link)


def _link(source: str, path: str) -> None:
    try:
        os.link(source, path)
    except OSError:
        shutil.copy(source, path)


def _first_flaw(weights: Path, sizes: dict[str, int]) -> str | None:
    for name, size in sizes.items():
        if not (weights / name).is_file():
            return f"weights/{name} is missing"
        if (found := (weights / name).stat().st_size) != size:
            return f"weights/{name} has {found} bytes, and was saved with {size}"
    return None
