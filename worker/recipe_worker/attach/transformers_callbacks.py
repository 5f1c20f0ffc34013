"""The callbacks that `attach` adds to a Transformers Trainer."""

import json
import shutil
from pathlib import Path
from typing import Any

from transformers import TrainerCallback
from transformers.trainer_utils import TrainOutput

from recipe_worker.attach.fits import Fit, report_evaluation, save_end
from recipe_worker.errors import UserError
from recipe_worker.job import Job, current_job, process_group
from recipe_worker.saved import latest_reports
from recipe_worker.transformers import RecipeCallback, evaluation_of, without_timings


class NothingLeft(Exception):
    """The checkpoint is of a training that had ended. Transformers would take another step from it."""


class EvaluationCallback(TrainerCallback):
    """Reports what the program evaluates outside `train`."""

    def __init__(self) -> None:
        self._is_training = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        self._is_training = True

    def on_train_end(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        self._is_training = False

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **live: Any) -> None:
        if (job := current_job()) and not self._is_training:
            report_evaluation(job, *evaluation_of(metrics or {}))

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any = None, **live: Any) -> None:
        if (job := current_job()) and not self._is_training:
            report_evaluation(job, "test", without_timings(metrics or {}))


class FitCallback(RecipeCallback):
    """Also restores what Transformers does not, and lets an evaluation that is due run before a stop."""

    def __init__(self, trainer: Any, fit: Fit, checkpoint: Any) -> None:
        super().__init__()
        self._trainer, self._fit, self._checkpoint = trainer, fit, checkpoint
        self._saved = json.loads(Path(fit.checkpoint, "trainer_state.json").read_bytes()) if fit.checkpoint else {}
        self._stops_at_epoch_end = False

    @property
    def _job(self) -> Job:
        job = current_job()
        assert job
        return job

    def on_train_begin(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        has_ended = False
        if self._fit.checkpoint:
            self._restore(state)
            ending = self._saved.get("stateful_callbacks", {}).get("TrainerControl", {}).get("args", {})
            stopped_early = ending.get("should_training_stop") and state.global_step < self._saved["max_steps"]
            has_ended = stopped_early or state.global_step >= state.max_steps
        if not has_ended and self._fit.is_replay:
            raise self._fit.refusal_to_train()
        if not has_ended and self._fit.loads_its_end(self._job) and args.load_best_model_at_end:
            raise UserError(
                "the training had ended and loaded its best model, so it cannot be made longer from there. "
                "Resume it with its old length first, and then again with the new one"
            )
        if not self._fit.is_replay:
            super().on_train_begin(args, state, control, **live)
        if has_ended:
            raise NothingLeft

    def on_epoch_end(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        if self._stops_at_epoch_end:
            self._save_and_stop(args, control)

    def on_save(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        self._stopping &= not control.should_training_stop  # The evaluation has just ended the training.
        super().on_save(args, state, control, **live)

    def on_train_end(self, args: Any, state: Any, control: Any, **live: Any) -> None:
        """The end is reported by `finish`, once the other callbacks have had their turn."""

    def pass_over(self) -> TrainOutput:
        """Leaves the program as the training had left it."""
        trainer, state = self._trainer, self._trainer.state
        trainer._load_rng_state(self._fit.checkpoint)
        ends_with_best = trainer.args.load_best_model_at_end and state.best_model_checkpoint
        if ends_with_best and not self._fit.loads_its_end(self._job):
            trainer._load_best_model()
        trainer.control.should_training_stop = True
        trainer.control = trainer.callback_handler.on_train_end(trainer.args, state, trainer.control)
        if trainer.neftune_noise_alpha is not None:
            trainer.neftune_hook_handle.remove()
        trainer.is_in_train = False
        summaries = [entry for entry in state.log_history if "train_loss" in entry] or [{"train_loss": 0.0}]
        metrics = {name: value for name, value in summaries[-1].items() if name != "step"}
        return TrainOutput(state.global_step, metrics["train_loss"], metrics)

    def finish(self) -> None:
        trainer = self._trainer
        if self._fit.is_replay:
            return
        if not self._fit.loads_its_end(self._job):
            save_end(self._job, trainer.model, self._save_end)
        super().on_train_end(trainer.args, trainer.state, trainer.control)

    def _begin(self, job: Job, state: Any) -> dict[str, Any]:
        self._offset = self._fit.enter(job, state.global_step)
        checkpoint = "the newest checkpoint in output_dir" if self._checkpoint is True else self._checkpoint
        return {"fit": self._fit.number, "resumed_from": checkpoint or None}

    def _on_stop_request(self, args: Any, state: Any, control: Any) -> None:
        if float(state.epoch).is_integer():
            self._stops_at_epoch_end = True
        else:
            self._save_and_stop(args, control)

    def _restore(self, state: Any) -> None:
        # Transformers restores these only on request, and EarlyStoppingCallback would begin its patience anew.
        for callback in self._trainer.callback_handler.callbacks:
            saved = self._saved.get("stateful_callbacks", {}).get(type(callback).__name__)
            for name, value in saved.get("attributes", {}).items() if isinstance(saved, dict) else []:
                setattr(callback, name, value)
        # A relative output_dir is elsewhere now, since a resumed run works in a copy of the project.
        if best := self._saved.get("best_model_checkpoint"):
            for report in latest_reports(self._job.run_dir, self._job.attempt):
                is_best = report.path.name == Path(best).name and report.fit.get("number") == self._fit.number
                if is_best and report.path.exists():
                    state.best_model_checkpoint = str(report.path)

    def _save_end(self) -> None:
        trainer, args, state = self._trainer, self._trainer.args, self._trainer.state
        end = self._fit.end_checkpoint(self._job)
        ours = {"output_dir": str(end.parent), "save_only_model": False, "push_to_hub": False, "save_strategy": "no"}
        theirs = {name: getattr(args, name) for name in ours}
        vars(args).update(ours)
        try:
            trainer._save_checkpoint(trainer.model_wrapped, None)
        finally:
            vars(args).update(theirs)
        if dist := process_group():
            dist.barrier()
        if self._job.rank == 0:
            shutil.rmtree(end, ignore_errors=True)
            (end.parent / f"checkpoint-{state.global_step}").rename(end)
        self._reporter.checkpoint(self._offset + state.global_step, end)
