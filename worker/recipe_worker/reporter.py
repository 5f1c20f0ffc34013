"""How a training loop tells recipe what it is doing, and learns that it should stop."""

import os
import reprlib
from pathlib import Path
from typing import Any

from recipe_worker import rehearsal, stopping
from recipe_worker.announced import refuse_later_start, require_announced_step
from recipe_worker.errors import UserError
from recipe_worker.events import read_events
from recipe_worker.job import Job, current_job
from recipe_worker.live import describe
from recipe_worker.saved import last_modified, list_files


class _Progress:
    """Shared by the process's reporters, so that a program may make one wherever it needs one."""

    began = False
    training = False
    ended = False
    step = 0
    max_steps: int | None = None
    agreed_signal: str | None = None
    stopped = False
    fit: dict[str, Any] | None = None


class Reporter:
    """Reports the progress of your training loop to `recipe`. Every rank should make the same calls.

    Once you have created a reporter, a stop signal such as SIGTERM no longer kills the process. It makes
    `should_stop()` return true, so that the loop can save first. If `recipe` did not start the program, a reporter
    does nothing.
    """

    def __init__(self) -> None:
        if self._job:
            stopping.listen()
            rehearsal.watch_data()

    @property
    def _job(self) -> Job | None:
        """Not a field, so that a reporter can be pickled along with whatever holds it."""
        return current_job()

    @property
    def last_checkpoint(self) -> str | None:
        """The path of the checkpoint to resume from, or None. It is the newest complete one of earlier attempts."""
        return self._job.last_checkpoint if self._job else None

    def train_start(self, model: Any = None, optimizer: Any = None, scheduler: Any = None, **fields: Any) -> None:
        """Reports that training begins or resumes, and describes the model, optimizer and scheduler that you pass.

        `fields` add to or replace the fields of the `train_start` event, such as `max_steps` and the starting `step`.
        """
        if not self._job:
            return
        if "step" in fields:
            if not _Progress.began:
                refuse_later_start(self._job.run_dir, self._job.attempt, fields["step"])
            _check_first_step(self._job, fields["step"])
        fields = {"step": 0, "resumed_from": None, **describe(model, optimizer, scheduler), **fields}
        _Progress.training, _Progress.step, _Progress.max_steps = True, fields["step"], fields.get("max_steps")
        self._job.report("train_start", **fields)
        rehearsal.watch_data()

    def step(
        self,
        step: int,
        loss: Any = None,
        lr: Any = None,
        grad_norm: Any = None,
        tokens_per_s: Any = None,
        **metrics: Any,
    ) -> None:
        """Reports a finished optimizer step, counting from 1. Numbers may be tensors."""
        if not self._job:
            return
        _check_first_step(self._job, step)
        _Progress.training, _Progress.step = True, step
        rehearsal.preempt_if_due(self._job, step)
        if self._job.rank != 0:  # Reading a tensor would make this rank wait for its GPU.
            self._job.exit_if_replaced()
            rehearsal.kill_if_due(self._job, step, _Progress.max_steps)
            return
        if isinstance(lr, list | tuple) and lr:  # As from `scheduler.get_last_lr()`.
            lr = lr[0]
        measures = {"loss": loss, "lr": lr, "grad_norm": grad_norm, "tokens_per_s": tokens_per_s}
        numbers = {name: _as_number(name, value) for name, value in measures.items()}
        self._job.report("step", step=step, **numbers, metrics=metrics, **rehearsal.step_fields())
        rehearsal.kill_if_due(self._job, step, _Progress.max_steps)

    def validation(self, step: int, **metrics: Any) -> None:
        """Reports the results of a validation, as in `validation(step, val_loss=loss)`."""
        if self._job:
            self._job.report("validation", step=step, metrics=metrics)

    def test(self, step: int, **metrics: Any) -> None:
        """Reports how the model of this step does on held-out data."""
        if self._job:
            self._job.report("test", step=step, metrics=metrics)

    def checkpoint(self, step: int, path: str | os.PathLike[str], *, resumable: bool = True, **metrics: Any) -> None:
        """Reports a checkpoint's file or folder. Call it after the checkpoint has been written completely.

        Pass `resumable=False` if it holds only weights, so that the run is never resumed from it.
        """
        if not self._job:
            return
        self._job.exit_if_replaced()
        if self._job.rank != 0:
            return
        _check_first_step(self._job, step)
        saved = Path(path).absolute()
        if not saved.exists():
            raise UserError(f"the checkpoint {saved} does not exist: report it after it has been saved")
        files = list_files(saved)
        fields: dict[str, Any] = {"name": saved.name, "path": self._job.stored_path(saved), "files": files}
        # Another run may save to the same place, and its files would have the same sizes.
        if not saved.resolve().is_relative_to(self._job.run_dir.resolve()):
            fields["modified"] = last_modified(saved, files)
        if _Progress.fit:
            fields["fit"] = _Progress.fit
        self._job.report("checkpoint", step=step, **fields, metrics=metrics, resumable=resumable)

    def notice(self, message: str) -> None:
        """Shows a message to whoever follows the run. Only rank 0's messages are recorded."""
        if self._job:
            self._job.notice(str(message))

    def check(self, name: str, ok: Any, message: str = "") -> None:
        """Records an assertion. If `ok` is false on any rank, it raises `UserError` and the run fails."""
        if not self._job:
            return
        self._job.report("check", name=name, ok=bool(ok), message=str(message))
        if not ok:
            raise UserError(f"the check {name} failed" + (f": {message}" if message else ""))

    @property
    def stop_signal(self) -> str | None:
        """The name of the stop signal that this process has received, such as `SIGTERM`, or None.

        Ranks may receive it at different steps, so use `should_stop()` to decide when to leave the loop.
        """
        return stopping.received()

    def should_stop(self) -> bool:
        """Returns true if the run has been asked to stop, in which case the loop should save and end.

        All ranks must call it at the same point in the loop, and they all get the same answer.
        """
        if self._job:
            self._job.exit_if_replaced()
            _Progress.agreed_signal = _Progress.agreed_signal or stopping.agreed()
        return _Progress.agreed_signal is not None

    def train_end(self, step: int, reason: str | None = None, *, stopped_early: bool = False) -> None:
        """Reports that training has ended at this step.

        By default, `reason` is the name of the stop signal if one cut the run short, and otherwise `finished`.

        `stopped_early` says that the program chose to end before `max_steps`, as early stopping does.
        """
        if not self._job:
            return
        if reason is None:
            reason = "finished"
            if _Progress.max_steps is None:
                reason = _Progress.agreed_signal or reason
            elif step < _Progress.max_steps:
                reason = _Progress.agreed_signal or self.stop_signal or reason
        _Progress.training, _Progress.ended, _Progress.stopped = False, True, reason.startswith("SIG")
        self._job.report("train_end", step=step, reason=reason, **({"stopped_early": True} if stopped_early else {}))


def enter_fit(fit: dict[str, Any], follows_another: bool) -> None:
    """Under `attach`, says which fit the next checkpoints belong to. Only the first is held to the announced step."""
    _Progress.fit = fit
    _Progress.began |= follows_another


def finish(job: Job) -> bool:
    """Ends a loop that did not call `train_end`, and says whether the task stopped on a signal."""
    if _Progress.training or (_Progress.agreed_signal and not _Progress.ended):
        Reporter().train_end(_Progress.step)
    if _Progress.ended:
        return _Progress.stopped
    # The loop may have run in a process that the task started.
    reasons = [event["reason"] for event in read_events(job.attempt_dir / "events/rank-0.jsonl", "train_end")]
    return bool(reasons) and reasons[-1].startswith("SIG")


def _check_first_step(job: Job, step: int) -> None:
    """A program that ignores its checkpoint would start over, though `recipe resume` has said otherwise."""
    if not _Progress.began:
        advice = "Have the program load Reporter().last_checkpoint, or start again with `recipe resume --from-step 0`"
        require_announced_step(job.run_dir, job.attempt, step, advice)
        _Progress.began = True


def _as_number(name: str, value: Any) -> float | None:
    """Fails at the call, whose traceback shows the line to fix, and not later in whoever reads the event."""
    try:
        return None if value is None else float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} must be one number, and is {reprlib.repr(value)}") from None
