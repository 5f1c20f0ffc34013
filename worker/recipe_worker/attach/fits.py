"""Numbers a program's calls of `fit` or `train`, and says which checkpoint each of them loads.

A resumed program starts from its first line, so it calls again the fits that it had finished. Each of those loads the
checkpoint that was saved at its end, and trains no further. The run's steps count on from one fit to the next.
"""

import contextlib
import itertools
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recipe_worker import reporter
from recipe_worker.errors import UserError
from recipe_worker.events import read_events
from recipe_worker.job import Job
from recipe_worker.saved import Report, defect_of, latest_reports

_ENDS = "checkpoints/.fits"
# Above this size, a checkpoint that the program did not ask for takes too much time and disk.
_MOST_PARAMETERS = 500_000_000
_START_AGAIN = "Start again with `recipe resume --from-step 0`"


@dataclass(frozen=True)
class Fit:
    number: int
    """Counts from 1."""
    model: str
    checkpoint: str | None = None
    """The run's own checkpoint to load. Without one, the fit starts as the program says."""
    offset: int | None = None
    """The run's step minus the trainer's own, if an earlier attempt has fixed that offset."""
    is_replay: bool = False
    """Whether the run resumes in a later fit, so that all of this one has been reported already."""

    def end_checkpoint(self, job: Job) -> Path:
        return job.run_dir / _ENDS / f"end-of-fit-{self.number}"

    def loads_its_end(self, job: Job) -> bool:
        return self.checkpoint is not None and Path(self.checkpoint).with_suffix("") == self.end_checkpoint(job)

    def enter(self, job: Job, trainer_step: int) -> int:
        """Marks the checkpoints that follow as this fit's, and gives its offset. Only rank 0's is exact."""
        offset = self.offset
        if offset is None:
            offset = step_reached(job) - trainer_step if self.number > 1 else 0
        follows_another = self.number > 1 and self.checkpoint is None
        reporter.enter_fit({"number": self.number, "model": self.model, "offset": offset}, follows_another)
        return offset

    def refusal_to_train(self) -> UserError:
        return UserError(
            f"fit {self.number} had finished in an earlier attempt, and would now train further. The program's fits "
            f"must have the same order and lengths in every attempt, and none may be skipped. {_START_AGAIN}"
        )


def begin_fit(job: Job, model: Any) -> Fit:
    # Compiling wraps the model in another class.
    fit = Fit(_take_number(job), type(getattr(model, "_orig_mod", model)).__name__)
    point = _resume_point(job)
    if point is None or _number_of(point) < fit.number:
        return fit
    if _number_of(point) > fit.number:
        fit = replace(fit, is_replay=True)
        (_tally_folder(job) / "unreached").write_text(str(_number_of(point)))
        point = _end_of(job, fit, _number_of(point))
    elif job.rank == 0:
        (_tally_folder(job) / "reached").touch()
    saved_by = point.fit.get("model", fit.model)
    if saved_by != fit.model:
        raise UserError(
            f"fit {fit.number} trains a {fit.model}, but its checkpoint {point.path} holds a {saved_by}. "
            f"The program must call the same fits in the same order in every attempt. {_START_AGAIN}"
        )
    return replace(fit, checkpoint=str(point.path), offset=point.fit.get("offset", 0))


def own_choice(job: Job, checkpoint: Any) -> Any:
    """What a fit without a checkpoint of the run loads: what the program says, unless it says to resume the run."""
    return None if checkpoint and str(checkpoint) == job.last_checkpoint else checkpoint


def is_catching_up(job: Job) -> bool:
    """Whether the program has yet to reach the fit that it resumes in, and so repeats what has been reported."""
    return job.attempt > 0 and not (_tally_folder(job) / "reached").exists() and _resume_point(job) is not None


def step_reached(job: Job) -> int:
    """The run's step at the end of this attempt's latest fit, which another process may have run."""
    ends = list(read_events(job.attempt_dir / "events/rank-0.jsonl", "train_end"))
    return ends[-1]["step"] if ends else 0


def report_evaluation(job: Job, kind: str, metrics: dict[str, Any]) -> None:
    """A validation or a test outside any fit. It makes no Reporter, which would keep a signal from ending it."""
    if job.rank == 0 and metrics and not is_catching_up(job):
        job.report(kind, step=step_reached(job), metrics=metrics)


def save_end(job: Job, model: Any, save: Callable[[], None]) -> None:
    """The program did not ask for this checkpoint, so a failure to write it must not fail the run."""
    if sum(parameter.numel() for parameter in model.parameters()) > _MOST_PARAMETERS:
        return
    try:
        save()
    except Exception as error:
        job.notice(f"warning: could not save the state at the end of the fit, which only a resume would need: {error}")


def conclude(job: Job) -> None:
    """Once the program has finished, no fit will be replayed."""
    folder = _tally_folder(job)
    if job.rank != 0 or not folder.exists():
        return
    if (folder / "unreached").exists() and not (folder / "reached").exists():
        raise UserError(
            f"the run was to resume in fit {(folder / 'unreached').read_text()}, but the program ended before it began "
            "that many. If it skips the fits that it has finished, a later one was given an earlier one's weights, so "
            f"do not use this attempt's results. {_START_AGAIN}"
        )
    shutil.rmtree(job.run_dir / _ENDS, ignore_errors=True)
    with contextlib.suppress(OSError):
        (job.run_dir / _ENDS).parent.rmdir()


def _tally_folder(job: Job) -> Path:
    return job.attempt_dir / "fits"


def _take_number(job: Job) -> int:
    """Each rank counts in files, since a program may run each of its fits in a new process."""
    rank = f"{os.environ.get('NODE_RANK', 0)}.{os.environ.get('LOCAL_RANK', 0)}"
    _tally_folder(job).mkdir(exist_ok=True)
    number = next(n for n in itertools.count(1) if not (_tally_folder(job) / f"{rank}-{n}").exists())
    (_tally_folder(job) / f"{rank}-{number}").touch()
    return number


def _resume_point(job: Job) -> Report | None:
    """A file that no attempt reported may be half written, or hold only weights, and so does not count."""
    return next((r for r in latest_reports(job.run_dir, job.attempt) if str(r.path) == job.last_checkpoint), None)


def _number_of(report: Report) -> int:
    return report.fit.get("number", 1)


def _end_of(job: Job, fit: Fit, resumed_fit: int) -> Report:
    for report in latest_reports(job.run_dir, job.attempt):
        if report.path.with_suffix("") == fit.end_checkpoint(job) and report.path.exists() and not defect_of(report):
            return report
    raise UserError(
        f"the run was to resume in fit {resumed_fit}, but has no checkpoint of the end of fit {fit.number}, which the "
        f"program calls first. One is kept until the program finishes, for models of up to {_MOST_PARAMETERS:,} "
        f"parameters. {_START_AGAIN}, or make each fit a run of its own"
    )
