"""Event files: a line of JSON for each event, and a file for each rank."""

import contextlib
import errno
import json
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError

# The fields that hold the program's own text, into which a secret may have found its way.
_FREE_FORM = {"message", "traceback", "value", "metrics", "modules"}
_MAX_DEPTH = 50
# A function may return its weights, which have no place in an event.
_MAX_ARRAY_SIZE = 10_000


class EventLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[int, int] = {}
        self._lock = threading.RLock()

    def write(self, rank: int, kind: str, fields: dict[str, Any], redact: Callable[[str], str]) -> None:
        event = {"type": kind, "time": time.time()}
        event.update((key, _plain(value, redact if key in _FREE_FORM else str)) for key, value in fields.items())
        line = json.dumps(event, separators=(",", ":")).encode() + b"\n"
        path = self._folder / f"rank-{rank}.jsonl"
        try:
            with self._lock:
                if rank not in self._files:
                    self._folder.mkdir(exist_ok=True)
                    self._files[rank] = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
                _append(self._files[rank], line)
        except OSError as error:
            raise write_failure(path, error) from error


def write_failure(path: Path, error: OSError) -> UserError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    advice = ". The disk is full: free some space, then resume the run" if full else ""
    return UserError(f"cannot write {path}: {error.strerror}{advice}")


def read_events(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """The events of one kind, less a torn last line. A file that was never written has none."""
    mark = f'"{kind}"'.encode()
    with contextlib.suppress(FileNotFoundError), path.open("rb") as lines:
        events = (parse_json(line) for line in lines if mark in line and line.endswith(b"\n"))
        yield from (event for event in events if event["type"] == kind)


def parse_json(text: str | bytes) -> Any:
    return json.loads(text, object_hook=lambda node: float(node["$float"]) if node.keys() == {"$float"} else node)


def _append(file: int, line: bytes) -> None:
    written = 0
    try:
        while written < len(line):
            written += os.write(file, line[written:])
    except OSError:
        # Readers forgive a torn line only at the end, and an error event may yet follow this one.
        if written:
            os.ftruncate(file, os.fstat(file).st_size - written)
        raise


def _plain(value: Any, redact: Callable[[str], str], within: tuple[int, ...] = ()) -> Any:
    """Whatever a program reports, as JSON can hold it. `within` has the ids of the containers around it."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(float(value))}
    if isinstance(value, str | os.PathLike):
        return redact(os.fsdecode(value))
    if id(value) in within or len(within) > _MAX_DEPTH:
        return "..."
    within = (*within, id(value))
    if isinstance(value, Mapping):
        return {redact(str(key)): _plain(item, redact, within) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item, redact, within) for item in value]
    if hasattr(value, "tolist") and hasattr(value, "shape"):  # A tensor, an array or a NumPy number.
        size = math.prod(value.shape)
        if size > _MAX_ARRAY_SIZE:
            return f"<{type(value).__name__} of shape {list(value.shape)}>"
        return _plain(value.item() if size == 1 else value.tolist(), redact, within)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        return _plain({name: getattr(value, name) for name in value.__dataclass_fields__}, redact, within)
    return redact(repr(value))
