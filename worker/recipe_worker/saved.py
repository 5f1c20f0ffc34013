"""Checkpoints of any format, known only by their files' names and sizes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.events import read_events

_BEING_WRITTEN = ("-unfinished", ".tmp", ".part", ".partial")


def list_files(checkpoint: Path) -> dict[str, int]:
    """Sizes by path within the checkpoint. A checkpoint that is one file lists that file's name."""
    if checkpoint.is_file():
        return {checkpoint.name: checkpoint.stat().st_size}
    files = sorted(path for path in checkpoint.rglob("*") if path.is_file())
    return {path.relative_to(checkpoint).as_posix(): path.stat().st_size for path in files}


def last_checkpoint(run_dir: Path, attempt: int, notice: Callable[[str], None]) -> str | None:
    """The newest checkpoint that an earlier attempt reported and whose files are still whole."""
    reported: dict[Path, dict[str, Any]] = {}
    for earlier in range(attempt):
        for event in read_events(run_dir / f"attempts/{earlier}/events/rank-0.jsonl", "checkpoint"):
            path = run_dir / (event.get("path") or f"checkpoints/{event['name']}")
            reported.pop(path, None)
            reported[path] = event
    if not reported:
        return _newest_unreported(run_dir / "checkpoints") if attempt else None

    remaining = [path for path in reversed(reported) if reported[path].get("resumable", True) and path.exists()]
    for path in remaining:
        if reported[path].get("files", {}).items() <= list_files(path).items():
            return str(path)
        notice(f"skipped the checkpoint {path}: its files are not as they were saved")
    if remaining:
        raise UserError(
            f"no checkpoint of this run is whole: {', '.join(map(str, remaining))}. "
            "Restore one, or move them away to start from the beginning"
        )
    notice("no checkpoint of an earlier attempt is left to resume from, so this one starts from the beginning")
    return None


def _newest_unreported(folder: Path) -> str | None:
    """For a program that reports nothing, the time of writing is all there is to go by."""
    entries = [
        path
        for path in folder.glob("[!.]*")
        if not path.name.endswith(_BEING_WRITTEN) and any(list_files(path).values())
    ]
    return str(max(entries, key=lambda path: (path.stat().st_mtime_ns, path.name))) if entries else None
