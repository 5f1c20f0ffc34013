"""What every tracker's writer is told of a run, and the files that it keeps in the run's folder."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Where the program has a logger of its own, our metrics get this in front, so that the two do not mix.
BESIDE_OWN_LOGGER = "recipe/"


@dataclass
class Run:
    id: str
    name: str
    created: float
    group: str | None
    is_live: bool
    config: dict[str, Any]
    facts: dict[str, Any]
    dir: str
    own_logger_file: str

    def folder(self) -> Path:
        path = Path(self.dir)
        path.mkdir(exist_ok=True)
        return path

    def own_logger(self) -> dict[str, Any]:
        """Which tracker run the program's own logger has opened. Empty if it has none."""
        return read_note(Path(self.own_logger_file))


def flattened(node: Any, path: str = "") -> dict[str, Any]:
    """The values of a config by their dotted keys. A list stays one value."""
    if not isinstance(node, dict) or (path and not node):
        return {path: node}
    parts = (flattened(value, f"{path}.{key}" if path else key) for key, value in node.items())
    return {key: value for part in parts for key, value in part.items()}


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def read_note(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def write_note(path: Path, note: dict[str, Any]) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(json.dumps(note))
    draft.replace(path)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        with contextlib.suppress(OSError):  # Lustre is often mounted without locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
