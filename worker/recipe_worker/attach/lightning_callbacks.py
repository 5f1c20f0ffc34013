"""The callbacks that `attach` adds to a Lightning Trainer for the length of one call."""

import os
import traceback
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from recipe_worker.attach import lightning_loops as loops
from recipe_worker.attach import random_state
from recipe_worker.attach.fits import Fit, report_evaluation, save_end
from recipe_worker.frameworks import as_metrics
from recipe_worker.job import Job, current_job, process_group
from recipe_worker.lightning import RecipeCallback, callback_classes

# Our entry in a checkpoint. Among the callbacks' states, it would draw a warning when loaded outside recipe.
_KEY = "recipe"


class EvaluationCallback(*callback_classes()):  # type: ignore[misc]
    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if job := current_job():
            report_evaluation(job, "validation", as_metrics(trainer.callback_metrics))

    def on_test_end(self, trainer: Any, pl_module: Any) -> None:
        if job := current_job():
            report_evaluation(job, "test", as_metrics(trainer.callback_metrics))


class FitCallback(RecipeCallback):
    """Also restores what Lightning does not, and stops only where a resume can go on as an unbroken run does."""

    def __init__(self, fit: Fit) -> None:
        super().__init__()
        self._fit = fit
        self._loaded: dict[str, Any] | None = None
        self._has_trained = self._is_over = self._is_stopping = self._restarts_data = False
        self._manual_loss: Any = None
        self._asked_at: int | None = None

    @property
    def _job(self) -> Job:
        job = current_job()
        assert job
        return job

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        trainer.save_checkpoint = partial(self._save, trainer)  # In place of an earlier fit's.
        for finder in _finders(trainer) if self._fit.checkpoint else []:
            finder.on_fit_start = _do_nothing  # It would reset the step to 0, and its result is in the checkpoint.

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        states = [random_state.capture(trainer.strategy.root_device)]
        # After an exception the other ranks may be anywhere.
        if (dist := process_group()) and trainer.world_size > 1 and (self._is_stopping or not trainer.interrupted):
            own, states = states[0], [{}] * trainer.world_size
            dist.all_gather_object(states, own)
        metrics = trainer.callback_metrics.items()
        checkpoint[_KEY] = {
            "random": states,
            "should_stop": bool(trainer.should_stop),
            "metrics": {name: value.tolist() for name, value in metrics if isinstance(value, torch.Tensor)},
            "tuned": _tuned_values(trainer),
            "folder": os.getcwd(),
        }

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if not self._fit.checkpoint or self._loaded is not None:
            return
        self._loaded = checkpoint.get(_KEY, {})
        trainer.should_stop = self._loaded.get("should_stop", False)
        for name, value in self._loaded.get("tuned", {}).items():
            _parsing(trainer).lightning_setattr(pl_module, name, value)
        for saver in trainer.checkpoint_callbacks:
            # A logger gives each attempt a new folder, in which ModelCheckpoint would forget its best scores.
            if "dirpath" in (state := checkpoint.get("callbacks", {}).get(saver.state_key, {})):
                state["dirpath"] = saver.dirpath
                _find_best_files(state, self._loaded.get("folder", ""))

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self._fit.is_replay:
            raise self._fit.refusal_to_train()
        self._has_trained = True
        if self._fit.checkpoint:
            self._restarts_data = loops.restarts_data(trainer)
            loops.begin_next_epoch_afresh(trainer)
        super().on_train_start(trainer, pl_module)
        self._asked_at = trainer.global_step
        loops.call_after(trainer.fit_loop.epoch_loop, "on_advance_end", partial(self._after_batch, trainer))
        loops.call_after(trainer.fit_loop, "on_advance_end", partial(self._after_epoch, trainer))
        loops.call_after(trainer.fit_loop, "on_run_end", partial(self._save_end, trainer))
        self._restore_random_state(trainer)

    def on_before_backward(self, trainer: Any, pl_module: Any, loss: Any) -> None:
        if not pl_module.automatic_optimization:
            scaler = getattr(trainer.precision_plugin, "scaler", None)
            unscaled = loss.detach().float().mean() / (scaler.get_scale() if scaler else 1)
            self._manual_loss = unscaled if self._manual_loss is None else self._manual_loss + unscaled

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        """A module that optimizes by itself need not return a loss, so what it has backpropagated stands in."""
        returned = outputs.get("loss") if isinstance(outputs, dict) else outputs
        loss, self._manual_loss = self._manual_loss if returned is None else returned, None
        super().on_train_batch_end(trainer, pl_module, loss, batch, batch_idx)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        """A rank that Lightning has started does not run under the worker, which reports the others' errors."""
        if isinstance(exception, Exception) and trainer.local_rank > 0 and "RANK" not in os.environ:
            details = "".join(traceback.format_exception(exception))
            message = f"{type(exception).__name__}: {exception}"
            self._job.report("error", rank=self._job.rank, message=message, traceback=details)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        if not self._has_trained:
            self._pass_over(trainer)
        if not self._fit.is_replay:
            super().on_fit_end(trainer, pl_module)
        self._is_over = True

    def _pass_over(self, trainer: Any) -> None:
        """Leaves the program as the fit had left it, although Lightning has found no step left to take."""
        loops.forget_restart(trainer)
        metrics = (self._loaded or {}).get("metrics", {})
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in metrics.items()})
        self._restore_random_state(trainer)
        if self._fit.is_replay:
            return
        if self._fit.checkpoint:
            self._report_start(self._job, trainer)
        else:
            self._begin(self._job, trainer)
        if not self._fit.loads_its_end(self._job):
            self._save_end(trainer)

    def _begin(self, job: Job, trainer: Any) -> dict[str, Any]:
        self._offset = self._fit.enter(job, trainer.global_step)
        return {"fit": self._fit.number, **({"restarts_data": True} if self._restarts_data else {})}

    def _restore_random_state(self, trainer: Any) -> None:
        states = (self._loaded or {}).get("random", [])
        if len(states) == trainer.world_size:
            random_state.restore(states[trainer.global_rank], trainer.strategy.root_device)

    def _after_step(self, job: Job, trainer: Any, *batch_end: Any) -> None:
        """It is too early to stop: the module's own hook, and perhaps a validation, are still to come."""
        loops.let_epoch_end_as_usual(trainer)

    def _after_batch(self, trainer: Any) -> None:
        is_last = loops.is_epoch_over(trainer) or trainer.global_step == trainer.max_steps
        if trainer.global_step != self._asked_at and not is_last:
            self._stop_if_asked(trainer)

    def _after_epoch(self, trainer: Any) -> None:
        if trainer.global_step != trainer.max_steps and trainer.current_epoch != trainer.max_epochs:
            self._stop_if_asked(trainer)

    def _stop_if_asked(self, trainer: Any) -> None:
        self._asked_at = trainer.global_step
        # A finder takes the callbacks away while it runs the loop for a trial.
        if self in trainer.callbacks and self._reporter.should_stop():
            self._is_stopping = True
            self._resumable_step = None  # A checkpoint of this step may lack what has happened since.
            self._save_and_exit(self._job, trainer)

    def _stop_checkpoint(self, job: Job, step: int) -> Path:
        """A new name each time, so that a kill in the middle of the save leaves the one before."""
        return job.run_dir / f"checkpoints/last-stopped-{step}.ckpt"

    def _save_end(self, trainer: Any) -> None:
        def save() -> None:
            try:
                trainer.save_checkpoint(self._fit.end_checkpoint(self._job).with_suffix(".ckpt"))
            except Exception:
                trainer.strategy.barrier()  # The ranks that had nothing to write wait at this barrier.
                raise

        if self in trainer.callbacks and not trainer.fast_dev_run:
            save_end(self._job, trainer.lightning_module, save)

    def _note_save(self, trainer: Any, path: Path, resumable: bool) -> None:
        if not self._fit.is_replay:
            # What the program saves after the fit is its result, and no state of a fit.
            super()._note_save(trainer, path, resumable and not self._is_over)


def _do_nothing(trainer: Any, pl_module: Any) -> None:
    pass


def _find_best_files(state: dict[str, Any], earlier_folder: str) -> None:
    """A ModelCheckpoint's paths may be relative to the folder that an earlier attempt worked in."""

    def found(path: str) -> str:
        return path if not path or "://" in path or os.path.exists(path) else os.path.join(earlier_folder, path)

    state["best_k_models"] = {found(path): score for path, score in state.get("best_k_models", {}).items()}
    for key in ("best_model_path", "kth_best_model_path"):
        state[key] = found(state.get(key, ""))


def _finders(trainer: Any) -> list[Any]:
    return [each for each in trainer.callbacks if hasattr(each, "optimal_lr") or hasattr(each, "optimal_batch_size")]


def _tuned_values(trainer: Any) -> dict[str, Any]:
    """The module's attributes that a LearningRateFinder or a BatchSizeFinder sets."""
    names = []
    for finder in _finders(trainer):
        name = getattr(finder, "_batch_arg_name", None) or finder._attr_name
        names += [name] if name else ["lr", "learning_rate"]
    parsing, module = _parsing(trainer), trainer.lightning_module
    return {name: parsing.lightning_getattr(module, name) for name in names if parsing.lightning_hasattr(module, name)}


def _parsing(trainer: Any) -> Any:
    package = type(trainer.state).__module__.removesuffix(".trainer.states")
    return import_module(f"{package}.utilities.parsing")
