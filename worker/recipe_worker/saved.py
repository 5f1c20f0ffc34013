"""Checkpoints of any format, known only by their files' names, sizes and times."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from recipe_worker.announced import (
    Rewind,
    accepted_checkpoint,
    announced_step,
    latest_announcement,
    require_announced_step,
    rewinds_of,
    superseding,
)
from recipe_worker.errors import UserError
from recipe_worker.events import read_events, write_failure

_BEING_WRITTEN = ("-unfinished", ".tmp", ".part", ".partial")
# Some file systems keep times only to the second.
_REWRITE_MARGIN_SECONDS = 1


class Report(NamedTuple):
    """A `checkpoint` event."""

    path: Path
    step: int
    files: dict[str, Any]
    resumable: bool
    superseded_by: Rewind | None
    modified: float | None
    fit: dict[str, Any]


def list_files(checkpoint: Path) -> dict[str, int]:
    """Sizes by path within the checkpoint. A checkpoint that is one file lists that file's name."""
    if checkpoint.is_file():
        return {checkpoint.name: checkpoint.stat().st_size}
    files = sorted(path for path in checkpoint.rglob("*") if path.is_file())
    return {path.relative_to(checkpoint).as_posix(): path.stat().st_size for path in files}


def last_modified(checkpoint: Path, files: Iterable[str]) -> float:
    """The newest modification time among these files of a checkpoint."""
    paths = [checkpoint] if checkpoint.is_file() else [checkpoint / name for name in files]
    return max((path.stat().st_mtime for path in paths), default=0)


def latest_reports(run_dir: Path, attempt: int) -> list[Report]:
    """What the attempts before this one last said of each path, oldest first."""
    rewinds = rewinds_of(run_dir)
    reports: dict[Path, Report] = {}
    for earlier in range(attempt):
        for event in read_events(run_dir / f"attempts/{earlier}/events/rank-0.jsonl", "checkpoint"):
            name, step, files = event.get("name"), event.get("step"), event.get("files", {})
            if not (isinstance(name, str) and isinstance(step, int) and isinstance(files, dict)):
                continue  # A damaged line may still be JSON.
            path = run_dir / str(event.get("path") or f"checkpoints/{name}")
            reports.pop(path, None)
            resumable, rewind = event.get("resumable", True), superseding(rewinds, earlier, step)
            modified = event["modified"] if isinstance(event.get("modified"), int | float) else None
            fit = event["fit"] if isinstance(event.get("fit"), dict) else {}
            reports[path] = Report(path, step, files, resumable, rewind, modified, fit)
    return list(reports.values())


def last_checkpoint(run_dir: Path, attempt: int, notice: Callable[[str], None]) -> str | None:
    """The newest checkpoint that an earlier attempt reported, that still counts, and whose files are still whole."""
    if attempt == 0:
        return None
    reports = latest_reports(run_dir, attempt)
    if not reports:
        newest = newest_unreported(run_dir)
        return str(newest) if newest else None

    advice = "Its checkpoint is gone or has changed. Restore it, or run `recipe resume` again to take an older one"
    wanted = [report for report in reversed(reports) if report.resumable and not report.superseded_by]
    remaining = [report for report in wanted if report.path.exists()]
    name = accepted_checkpoint(run_dir, attempt)
    if accepted := next((report for report in remaining if report.path.name == name), None):
        return str(accepted.path)
    announced = announced_step(run_dir, attempt)
    for report in sorted(remaining, key=lambda report: report.step < announced):
        defect = defect_of(report)
        if defect is None:
            require_announced_step(run_dir, attempt, report.step, advice)
            return str(report.path)
        notice(f"skipped the checkpoint {report.path}: {defect}")
    if remaining:
        raise UserError(
            f"no checkpoint of this run is whole: {', '.join(str(report.path) for report in remaining)}. "
            "Restore one, or move them away to start from the beginning. If the program wrote a whole checkpoint over "
            f"one and was killed before it reported that, run `recipe resume --from-step {remaining[0].step} --force`, "
            "and from now on save each checkpoint under a new name"
        )
    require_announced_step(run_dir, attempt, 0, advice)
    notice("no checkpoint of an earlier attempt is left to resume from, so this one starts from the beginning")
    return None


def defect_of(report: Report) -> str | None:
    if not report.files.items() <= list_files(report.path).items():
        return "its files are not as they were saved"
    if report.modified is None or last_modified(report.path, report.files) <= report.modified + _REWRITE_MARGIN_SECONDS:
        return None
    return "it was modified after this run reported it, so another run may have written over it"


def set_aside_superseded(run_dir: Path, attempt: int, notice: Callable[[str], None]) -> None:
    """Moves superseded checkpoints to where the program will neither load, prune nor overwrite them.

    Every rank does this before its task starts, since any of them may be the first to save.
    """
    announcement = latest_announcement(run_dir) if attempt else None
    if announcement is None or not announcement.rewinds:
        return
    done = run_dir / f"attempts/{announcement.attempt}/set-aside"
    reports = latest_reports(run_dir, attempt)
    moves = [(report.path, report.superseded_by) for report in reports if report.superseded_by]
    if not reports and (restart := Rewind(announcement.attempt, 0)) in announcement.rewinds:
        moves = [(path, restart) for path in _unreported(run_dir)]
    # After the first time, whatever has one of these names is new. Another rank may have been first just now.
    if done.exists():
        return
    for path, rewind in moves:
        set_aside(path, rewind, notice)
    try:
        done.touch()
    except OSError as error:
        raise write_failure(done, error) from error


def set_aside(path: Path, rewind: Rewind, notice: Callable[[str], None]) -> None:
    """The new place is beside the old one, so that the move is a rename on one file system."""
    place = path.parent / ".superseded" / f"attempt-{rewind.attempt}" / path.name
    if place.exists() or not path.exists():
        return
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # Another rank was quicker.
            path.rename(place)
    except OSError as error:
        raise write_failure(place, error) from error
    notice(f"the checkpoint {path.name} is superseded, and is kept in {place.parent}")


def newest_unreported(run_dir: Path) -> Path | None:
    return max(_unreported(run_dir), key=lambda path: (path.stat().st_mtime_ns, path.name), default=None)


def _unreported(run_dir: Path) -> Iterator[Path]:
    """For a program that reports nothing, the run's `checkpoints` folder is all there is to go by."""
    for path in run_dir.glob("checkpoints/[!.]*"):
        with contextlib.suppress(FileNotFoundError):  # Another rank may be setting it aside.
            if not path.name.endswith(_BEING_WRITTEN) and any(list_files(path).values()):
                yield path
