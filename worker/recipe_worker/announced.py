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
    # The name of a checkpoint that the user has accepted, although it has changed since it was reported.
    accepted: str | None


def latest_announcement(run_dir: Path) -> Announcement | None:
    """A requeue or a restart has none of its own. Each repeats the rewinds of those before it."""
    paths = [path for path in run_dir.glob("attempts/*/resume.json") if path.parent.name.isdigit()]
    for path in sorted(paths, key=lambda path: -int(path.parent.name)):
        try:
            record = json.loads(path.read_bytes())
            rewinds = [Rewind(int(rewind["attempt"]), int(rewind["step"])) for rewind in record["rewinds"]]
            accepted = record["checkpoint"] if record.get("changed") else None
            return Announcement(int(path.parent.name), int(record["step"]), rewinds, accepted)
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
    """The earliest step that this attempt may start from. The limit ends once the run has saved again."""
    announcement = latest_announcement(run_dir) if attempt else None
    if announcement is None:
        return 0
    return 0 if _any_reported(run_dir, range(announcement.attempt, attempt), "checkpoint") else announcement.step


def accepted_checkpoint(run_dir: Path, attempt: int) -> str | None:
    """The name of the changed checkpoint that `--force` has accepted, until the run saves again."""
    announcement = latest_announcement(run_dir)
    return announcement.accepted if announcement and announced_step(run_dir, attempt) else None


def require_announced_step(run_dir: Path, attempt: int, step: int, advice: str) -> None:
    if step < (announced := announced_step(run_dir, attempt)):
        raise UserError(f"the run was to resume from step {announced}, but this attempt is at step {step}. {advice}")


def refuse_later_start(run_dir: Path, attempt: int, step: int) -> None:
    """After the run has gone back, a later start means that the program has loaded the state that was to be left."""
    announcement = latest_announcement(run_dir) if attempt else None
    if announcement is None or not announcement.rewinds or announcement.accepted or step <= announcement.step:
        return
    # Once an attempt has started from the right step, whatever the run saves is good.
    if _any_reported(run_dir, range(announcement.rewinds[-1].attempt, attempt), "train_start", "step"):
        return
    # A program may count on from the steps of a model that it did not train.
    if step == next(read_events(_log(run_dir, 0), "train_start"), {}).get("step"):
        return
    raise UserError(
        f"the run was to go back to step {announcement.step}, but this attempt starts at step {step}. "
        "The program has loaded a later checkpoint than Reporter().last_checkpoint, or wrote over that one without "
        "reporting it. Go further back with `recipe resume --from-step`, and save each checkpoint under a new name"
    )


def _any_reported(run_dir: Path, attempts: range, *kinds: str) -> bool:
    return any(any(read_events(_log(run_dir, attempt), kind)) for attempt in attempts for kind in kinds)


def _log(run_dir: Path, attempt: int) -> Path:
    return run_dir / f"attempts/{attempt}/events/rank-0.jsonl"
