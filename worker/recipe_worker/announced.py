"""What `recipe resume` told the user, which it stores as `resume.json` in the attempt that it starts."""

import json
from pathlib import Path
from typing import NamedTuple

from recipe_worker.errors import UserError
from recipe_worker.events import read_events


class Rewind(NamedTuple):
    """The run went back to `step` when it began `attempt`."""

    attempt: int
    step: int


class Announcement(NamedTuple):
    attempt: int
    step: int
    rewinds: list[Rewind]


def latest_announcement(run_dir: Path) -> Announcement | None:
    """A requeue or a restart has none of its own. Each repeats the rewinds of those before it."""
    paths = [path for path in run_dir.glob("attempts/*/resume.json") if path.parent.name.isdigit()]
    for path in sorted(paths, key=lambda path: -int(path.parent.name)):
        try:
            record = json.loads(path.read_bytes())
            rewinds = [Rewind(int(rewind["attempt"]), int(rewind["step"])) for rewind in record["rewinds"]]
            return Announcement(int(path.parent.name), int(record["step"]), rewinds)
        except (OSError, ValueError, KeyError, TypeError):
            continue  # A damaged record must not make the run impossible to resume.
    return None


def rewinds_of(run_dir: Path) -> list[Rewind]:
    announcement = latest_announcement(run_dir)
    return announcement.rewinds if announcement else []


def superseding(rewinds: list[Rewind], attempt: int, step: int) -> Rewind | None:
    """The rewind that superseded what this attempt saved at this step, if any did."""
    return next((rewind for rewind in rewinds if attempt < rewind.attempt and step > rewind.step), None)


def announced_step(run_dir: Path, attempt: int) -> int:
    """The earliest step that this attempt may start from. Once the run has saved again, the word has been kept."""
    announcement = latest_announcement(run_dir) if attempt else None
    if announcement is None:
        return 0
    logs = (run_dir / f"attempts/{since}/events/rank-0.jsonl" for since in range(announcement.attempt, attempt))
    return 0 if any(any(read_events(log, "checkpoint")) for log in logs) else announcement.step


def require_announced_step(run_dir: Path, attempt: int, step: int, advice: str) -> None:
    if step < (announced := announced_step(run_dir, attempt)):
        raise UserError(f"the run was to resume from step {announced}, but this attempt is at step {step}. {advice}")
