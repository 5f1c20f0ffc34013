"""The values that a run takes from one that came before it: `${stage:NAME.VALUE}` and `${after:VALUE}`."""

import contextlib
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.events import parse_json, read_events
from recipe_worker.saved import Report, defect_of, latest_reports, newest_unreported
from recipe_worker.template import Unfillable


def run_record(run_dir: Path) -> dict[str, Any]:
    """`run.json`, or its copy if that is damaged."""
    for name in ("run.json", "run.backup.json"):
        with contextlib.suppress(OSError, ValueError):
            if isinstance(record := parse_json((run_dir / name).read_text(encoding="utf-8-sig")), dict):
                return record
    return {}


def resolvers(run_dir: Path) -> dict[str, Callable[..., Any]]:
    def value_of(name: str, value: str) -> Any:
        path = run_record(run_dir).get("upstream", {}).get(name)
        if path is None:
            raise Unfillable(f"this run has no parent that {name} could stand for")
        return _value_of(Path(os.path.normpath(run_dir.resolve() / path)), value)

    def stage(*arguments: Any) -> Any:
        name, _, value = ",".join(map(str, arguments)).partition(".")
        return value_of(f"stage:{name}", value)

    return {"stage": stage, "after": lambda *arguments: value_of("after", ",".join(map(str, arguments)))}


def _value_of(parent: Path, value: str) -> Any:
    if not (parent / "attempts").is_dir():
        raise UserError(
            f"this run takes its {value} from {parent}, which has been moved or removed. Put it back, or run it again"
        )
    attempts = 1 + max((int(path.name) for path in (parent / "attempts").iterdir() if path.name.isdigit()), default=0)
    if value == "dir":
        return str(parent)
    if value in ("last_checkpoint", "best_checkpoint"):
        return str(_checkpoint(parent, attempts, is_best=value == "best_checkpoint"))
    results = _events(parent, attempts, "result")
    if not results:
        raise UserError(f"{parent} has no result. A result is what the function of a Python task returns")
    result = results[-1].get("value")
    for key in value.split(".")[1:]:
        if not isinstance(result, dict) or key not in result:
            has = f"It has {', '.join(result)}" if isinstance(result, dict) else f"It is {result!r}"
            raise UserError(f"the result of {parent} has no {key}. {has}")
        result = result[key]
    return result


def _events(parent: Path, attempts: int, kind: str) -> list[dict[str, Any]]:
    files = (parent / f"attempts/{attempt}/events/rank-0.jsonl" for attempt in range(attempts))
    return [event for file in files for event in read_events(file, kind)]


def _checkpoint(parent: Path, attempts: int, is_best: bool) -> Path:
    """Unlike a resume, this never falls back on an older one, which would silently be another model."""
    reports = [report for report in latest_reports(parent, attempts) if not report.superseded_by]
    if not reports:
        if not is_best and (newest := newest_unreported(parent)):
            return newest
        raise UserError(f"{parent} has reported no checkpoint. Report each with Reporter.checkpoint")
    # A program may prune any checkpoint, but keeps one of its last step.
    last_step = max(report.step for report in reports)
    kept = [report for report in reversed(reports) if report.path.exists()]
    chosen = _best(parent, attempts, kept) if is_best else next((one for one in kept if one.step == last_step), None)
    if chosen is None:
        raise UserError(f"the checkpoint of step {last_step} is gone from {parent}. Restore it, or run that again")
    if defect := defect_of(chosen):
        raise UserError(f"the checkpoint {chosen.path} cannot be used: {defect}")
    return chosen.path


def _best(parent: Path, attempts: int, kept: list[Report]) -> Report | None:
    """By the metric that the program monitors, or else by the validation loss."""
    starts = _events(parent, attempts, "train_start")
    monitor = (starts[-1].get("monitor") if starts else None) or {"name": "val_loss"}
    name, sign = monitor["name"], -1 if monitor.get("mode") == "max" else 1
    scores = {}
    # A validation at the checkpoint's own step counts before what the checkpoint's event says.
    for event in _events(parent, attempts, "checkpoint") + _events(parent, attempts, "validation"):
        score = (event.get("metrics") or {}).get(name)
        if isinstance(score, int | float) and math.isfinite(score):
            scores[event.get("step")] = sign * score
    scored = [report for report in kept if report.step in scores]
    if kept and not scored:
        raise UserError(f"{parent} has no checkpoint with a {name}, so none is the best. Ask for its last_checkpoint")
    return min(scored, key=lambda report: (scores[report.step], report.path.name.endswith("-last")), default=None)
