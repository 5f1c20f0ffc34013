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
from typing import TypeVar

from recipe_worker.announced import Rewind, rewinds_of, superseding
from recipe_worker.errors import UserError
from recipe_worker.events import parse_json
from recipe_worker.train.checkpoints.checksums import DamageError, is_sealed
from recipe_worker.train.config import Section

T = TypeVar("T")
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

    @property
    def context_length(self) -> int:
        """The longest sequence that these weights take, which a run on shorter samples does not lower."""
        return self.metadata.get("context_length", self.metadata["model"]["seq_length"])

    def superseded_by(self, rewinds: list[Rewind]) -> Rewind | None:
        return superseding(rewinds, self.metadata["attempt"], self.step) if self.metadata else None


def name_of(stem: str, val_loss: float, step: int, consumed_samples: int) -> str:
    """NeMo's name, in which steps count from 0."""
    return f"{stem}--val_loss={val_loss:.2f}-step={step - 1}-consumed_samples={consumed_samples}"


def list_checkpoints(folder: Path) -> list[Checkpoint]:
    """Newest first. A marker whose folder is not there counts as an unfinished checkpoint."""
    names = {path.name.removesuffix(UNFINISHED) for path in folder.iterdir()} if folder.is_dir() else set()
    found = [inspect(folder / name, int(match[1]) + 1) for name in sorted(names) if (match := _NAME.fullmatch(name))]
    return sorted(found, key=lambda checkpoint: (checkpoint.step, checkpoint.is_last), reverse=True)


def candidates_at(source: Path) -> list[Checkpoint]:
    """The checkpoint at `source`, or those of the run there, newest first."""
    source = source.parent if source.name == "weights" else source
    if (source / "weights").is_dir():
        return [inspect(source, 0)]
    candidates = list_checkpoints(source / "checkpoints") or list_checkpoints(source)
    if not candidates:
        what = "holds no checkpoint" if source.exists() else "does not exist"
        raise UserError(f"{source.absolute()} {what}{nested(source / 'checkpoints') or nested(source)}")
    rewinds = rewinds_of(candidates[0].path.absolute().parent.parent)
    for checkpoint in candidates:
        if rewind := checkpoint.superseded_by(rewinds):
            checkpoint.problem = f"it is superseded, since the run went back to step {rewind.step}"
    return candidates


def load_first(
    candidates: list[Checkpoint], load: Callable[[Checkpoint], T], notice: Callable[[str], None]
) -> tuple[Checkpoint, T]:
    """Loads the first that proves intact, and names those that it passed over."""
    for index, checkpoint in enumerate(candidates):
        if checkpoint.problem:
            continue
        try:
            loaded = load(checkpoint)
        except DamageError as error:
            checkpoint.problem = str(error)
            continue
        for skipped in candidates[:index]:
            notice(f"skipped the checkpoint {skipped.path.name}: {skipped.problem}")
        return checkpoint, loaded
    raise UserError(f"{candidates[0].path.parent} has no usable checkpoint:{problems(candidates)}")


def nested(folder: Path) -> str:
    """Names the checkpoints that lie one folder too deep, as a careless copy leaves them."""
    found = sorted(path.parents[1] for path in folder.glob("[!.]*/*/weights/metadata.json"))
    return "".join(f"\n  {path.relative_to(folder)}: it lies one folder deeper than {folder}" for path in found)


def problems(checkpoints: list[Checkpoint]) -> str:
    return "".join(f"\n  {checkpoint.path.name}: {checkpoint.problem}" for checkpoint in checkpoints)


def inspect(path: Path, step: int) -> Checkpoint:
    if marker_of(path).exists():
        return Checkpoint(path, step, problem="it was not finished", unfinished=True)
    try:
        text = (path / "weights/metadata.json").read_bytes()
        metadata = parse_json(text)
        if metadata["format"] > FORMAT:
            raise UserError(
                f"the checkpoint {path} has format {metadata['format']}, and this version of recipe reads format "
                f"{FORMAT}. Upgrade recipe-run"
            )
        if not is_sealed(text):
            return Checkpoint(path, step, problem="weights/metadata.json does not match its checksum")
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
