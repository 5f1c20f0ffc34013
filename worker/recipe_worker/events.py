"""Event files: a line of JSON for each event, and a file for each rank."""

import contextlib
import errno
import json
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.masking import Redact, masked_field

# The text field without which an event of each kind is of no use to the worker.
_NEEDED_TEXT = {"checkpoint": "name", "train_end": "reason"}
_RESERVE_BYTES = 32 * 1024
_MAX_DEPTH = 50
# A function may return its weights, which have no place in an event.
_MAX_ARRAY_SIZE = 10_000


class EventLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[int, int] = {}
        self._lock = threading.RLock()
        self._reserve: int | None = None

    def write(self, rank: int, kind: str, fields: dict[str, Any], redact: Redact) -> None:
        event = {"type": kind, "time": time.time()}
        event.update((key, masked_field(kind, key, _plain(value), redact)) for key, value in fields.items())
        line = json.dumps(event, separators=(",", ":")).encode() + b"\n"
        path = self._folder / f"rank-{rank}.jsonl"
        try:
            with self._lock:
                if kind == "error":
                    self._release_reserve()
                if rank not in self._files:
                    self._folder.mkdir(exist_ok=True)
                    self._files[rank] = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
                    if rank == 0 and kind != "error":
                        self._hold_reserve()
                _append(self._files[rank], line)
        except OSError as error:
            raise write_failure(path, error) from error

    def _hold_reserve(self) -> None:
        """Holds some disk space in a file without a name, so that a full disk still has room for the error."""
        path = self._folder.parent / f".reserve-{os.getpid()}"
        with contextlib.suppress(OSError):
            self._reserve = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            path.unlink()
            os.write(self._reserve, os.urandom(_RESERVE_BYTES))  # Zeros take no space where files are compressed.

    def _release_reserve(self) -> None:
        if self._reserve is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._reserve, 0)


def write_failure(path: Path, error: OSError) -> UserError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    advice = ". The disk is full: free some space, then resume the run" if full else ""
    return UserError(f"cannot write {path}: {error.strerror}{advice}")


def read_events(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """The events of one kind, without lines that are torn or damaged. A file that was never written has none."""
    mark = f'"{kind}"'.encode()
    with contextlib.suppress(FileNotFoundError), path.open("rb") as lines:
        for line in lines:
            if mark in line and line.endswith(b"\n") and (event := _parse_event(line, kind)):
                yield event


def _parse_event(line: bytes, kind: str) -> dict[str, Any] | None:
    try:
        # A crash can leave zeros in place of earlier lines, directly before a whole one.
        event = parse_json(line.rpartition(b"\0")[2].decode())
    except (ValueError, TypeError):
        return None
    if not isinstance(event, dict) or event.get("type") != kind:
        return None
    return event if isinstance(event.get(_NEEDED_TEXT.get(kind, "type")), str) else None


def parse_json(text: str | bytes) -> Any:
    return json.loads(text, object_hook=lambda node: float(node["$float"]) if node.keys() == {"$float"} else node)


def _append(file: int, line: bytes) -> None:
    written = 0
    try:
        while written < len(line):
            written += os.write(file, line[written:])
    except OSError:
        # An error event may yet follow, and would be lost if it were joined to a torn line.
        if written:
            with contextlib.suppress(OSError):  # The first error is the one that names the cause.
                os.ftruncate(file, os.fstat(file).st_size - written)
        raise


def _plain(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Whatever a program reports, as JSON can hold it. `within` has the ids of the containers around it."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(float(value))}
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if id(value) in within or len(within) > _MAX_DEPTH:
        return "..."
    within = (*within, id(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item, within) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item, within) for item in value]
    if hasattr(value, "tolist") and hasattr(value, "shape"):  # A tensor, an array or a NumPy number.
        size = math.prod(value.shape)
        if size > _MAX_ARRAY_SIZE:
            return f"<{type(value).__name__} of shape {list(value.shape)}>"
        return _plain(value.item() if size == 1 else value.tolist(), within)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        return _plain({name: getattr(value, name) for name in value.__dataclass_fields__}, within)
    return repr(value)
