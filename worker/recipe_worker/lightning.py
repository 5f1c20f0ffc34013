"""`Trainer(callbacks=[RecipeCallback()])`, for both `lightning` and `pytorch_lightning`."""

import functools
import importlib
import importlib.util
import math
import multiprocessing
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from recipe_worker import stopping
from recipe_worker.frameworks import as_metrics, job_unless_attached, refuse_fresh_start, refuse_lone_ranks, retention
from recipe_worker.job import Job
from recipe_worker.live import describe, scheduler_length
from recipe_worker.reporter import Reporter

_COMPUTE = {"32": "fp32", "64": "fp64", "16": "fp16", "bf16": "bf16"}
_COUNTERS = ("step", "global_step", "epoch")


def callback_classes() -> list[type]:
    """Each package refuses the other's callbacks, so ours descends from whichever the program may be using."""
    packages = ("lightning.pytorch", "pytorch_lightning")
    imported = [name for name in packages if name in sys.modules]
    installed = [name for name in packages if importlib.util.find_spec(name.split(".")[0])]
    return [importlib.import_module(name).Callback for name in imported or installed or packages]


class RecipeCallback(*callback_classes()):  # type: ignore[misc]
    """A Lightning callback that reports training to `recipe`. On a stop signal, it saves a checkpoint and exits.

    It does nothing if `recipe` did not start the program.
    """

    def __init__(self) -> None:
        self._reporter = Reporter()
        self._fits = 0
        self._step = 0
        self._offset = 0  # The run's step minus the trainer's own.
        self._max_steps: int | None = None
        self._lr: Any = None
        self._losses: list[Any] = []
        self._training_metrics: set[str] = set()
        self._validation_metrics: set[str] = set()
        self._saves: list[tuple[int, Path, bool, dict[str, Any]]] = []
        self._resumable_step: int | None = None

    @property
    def _job(self) -> Job | None:
        return job_unless_attached()

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if not self._job:
            return
        # Again, since this may be a spawned process. Lightning leaves a signal that has a handler alone,
        # so it will not requeue the job a second time.
        stopping.listen()
        if "save_checkpoint" not in vars(trainer):  # No hook is told where a checkpoint went.
            trainer.save_checkpoint = functools.partial(self._save, trainer)

    def on_sanity_check_start(self, trainer: Any, pl_module: Any) -> None:
        if self._job:
            stopping.listen(chain=False)  # Lightning's own handler of TERM would exit without saving.

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if job := self._job:
            stopping.listen(chain=False)
            refuse_lone_ranks(trainer.world_size, "Set its devices and num_nodes to the launcher's")
            self._report_start(job, trainer)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if self._job:
            self._report_saves()
            self._lr = trainer.optimizers[0].param_groups[0].get("lr") if trainer.optimizers else None

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if not (job := self._job):
            return
        loss = outputs.get("loss") if isinstance(outputs, dict) else outputs
        if loss is not None:
            # Lightning has divided it by the number of batches that it accumulates.
            self._losses.append(loss.detach().float() * trainer.accumulate_grad_batches)
        if trainer.global_step == self._step:
            return
        self._step = trainer.global_step
        loss = trainer.strategy.reduce(sum(self._losses) / len(self._losses)) if self._losses else None
        self._losses = []
        metrics = {k: v for k, v in as_metrics(trainer.callback_metrics).items() if k not in self._validation_metrics}
        self._training_metrics.update(metrics)
        self._reporter.step(self._offset + self._step, loss=loss, lr=self._lr, **metrics)
        self._after_step(job, trainer, pl_module, outputs, batch, batch_idx)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if self._job and not trainer.sanity_checking:
            metrics = {k: v for k, v in as_metrics(trainer.callback_metrics).items() if k not in self._training_metrics}
            self._validation_metrics.update(metrics)
            self._reporter.validation(self._offset + trainer.global_step, **metrics)

    def on_test_end(self, trainer: Any, pl_module: Any) -> None:
        if self._job:
            self._reporter.test(trainer.global_step, **as_metrics(trainer.callback_metrics))

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        if self._job:
            self._report_saves()
            step = self._offset + trainer.global_step
            self._reporter.train_end(step, "finished", stopped_early=_has_stopped_early(trainer))

    def _begin(self, job: Job, trainer: Any) -> dict[str, Any]:
        """Gives more fields for `train_start`."""
        self._fits += 1
        if self._fits == 1:
            refuse_fresh_start(job, trainer.global_step, "ckpt_path")
        return {}

    def _report_start(self, job: Job, trainer: Any) -> None:
        self._step, self._max_steps = trainer.global_step, _max_steps(trainer)
        fields = self._begin(job, trainer) | describe(trainer.lightning_module, trainer.optimizers, None)
        fields["dtypes"]["compute"] = _COMPUTE.get(str(trainer.precision).split("-")[0])
        if monitor := _monitor(trainer):
            fields["monitor"] = monitor
        if savers := [saver for saver in trainer.checkpoint_callbacks if getattr(saver, "dirpath", None)]:
            counts = [saver.save_top_k for saver in savers]
            fields["checkpoints"] = retention(job, "files", savers[0].dirpath, None if -1 in counts else sum(counts))
        elif not trainer.checkpoint_callbacks:
            fields["checkpoints"] = retention(job, "files", str(job.run_dir / "checkpoints"), 0)
        lengths = {"max_steps": self._max_steps, "scheduler_steps": _scheduler_steps(trainer, self._max_steps)}
        fields |= {name: None if steps is None else self._offset + steps for name, steps in lengths.items()}
        self._reporter.train_start(**fields, step=self._offset + self._step, resumed_from=trainer.ckpt_path)

    def _after_step(self, job: Job, trainer: Any, *batch_end: Any) -> None:
        if self._step != self._max_steps and self._reporter.should_stop():
            for saver in trainer.checkpoint_callbacks:  # They come after us, and this batch may be due a save.
                saver.on_train_batch_end(trainer, *batch_end)
            self._save_and_exit(job, trainer)

    def _save(self, trainer: Any, filepath: Any, weights_only: bool | None = None, *args: Any, **kwargs: Any) -> None:
        type(trainer).save_checkpoint(trainer, filepath, weights_only, *args, **kwargs)
        if not weights_only:
            self._resumable_step = trainer.global_step
        # A finder's own checkpoints are hidden, and last only as long as its trial.
        if trainer.is_global_zero and "://" not in str(filepath) and not Path(filepath).name.startswith("."):
            self._note_save(trainer, Path(filepath).absolute(), not weights_only)

    def _note_save(self, trainer: Any, path: Path, resumable: bool) -> None:
        scores = as_metrics(
            {
                saver.monitor: score
                for saver in trainer.checkpoint_callbacks
                for ranked, score in getattr(saver, "best_k_models", {}).items()
                if Path(ranked).absolute() == path
            }
        )
        self._saves.append((self._offset + trainer.global_step, path, resumable, scores))
        self._report_saves()

    def _report_saves(self) -> None:
        """An asynchronous save is reported once its file is there."""
        job = self._job
        for save in [save for save in self._saves if save[1].exists()]:
            step, path, resumable, scores = save
            self._saves.remove(save)
            self._reporter.checkpoint(step, path, resumable=resumable, **scores)
            for stopped in job.run_dir.glob("checkpoints/last-stopped*.ckpt") if job and resumable else []:
                if stopped != path:
                    # A sharded checkpoint is a folder.
                    (shutil.rmtree if stopped.is_dir() else os.unlink)(stopped)

    def _stop_checkpoint(self, job: Job, step: int) -> Path:
        """Where a stop is saved when no ModelCheckpoint keeps a `last`. The next checkpoint replaces it."""
        return job.run_dir / "checkpoints/last-stopped.ckpt"

    def _save_and_exit(self, job: Job, trainer: Any) -> None:
        step = self._offset + self._step
        if self._resumable_step != self._step:
            # Rank 0's name, since every rank may write a shard.
            path = trainer.strategy.broadcast(str(self._stop_checkpoint(job, step)))
            trainer.save_checkpoint(_claim_last_checkpoint(trainer) or path)
        trainer.strategy.checkpoint_io.teardown()  # Waits for an asynchronous save.
        self._report_saves()
        self._reporter.train_end(step)
        trainer.strategy.barrier()
        # Lightning kills every rank once one that it relaunched exits with anything but 0.
        relaunched = trainer.local_rank > 0 and "RANK" not in os.environ and not multiprocessing.parent_process()
        raise SystemExit(0 if relaunched else stopping.STOPPED_EXIT_CODE)


def _monitor(trainer: Any) -> dict[str, str] | None:
    """What the program ranks its checkpoints by, or else stops early or lowers its learning rate by."""
    watchers = [*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks]
    watched = [(getattr(watcher, "monitor", None), getattr(watcher, "mode", "min")) for watcher in watchers]
    watched += [(config.monitor, getattr(config.scheduler, "mode", "min")) for config in trainer.lr_scheduler_configs]
    # Monitoring a counter is how a program keeps its newest checkpoints.
    return next(({"name": name, "mode": mode} for name, mode in watched if name and name not in _COUNTERS), None)


def _has_stopped_early(trainer: Any) -> bool:
    """EarlyStopping also ends a run whose metric is NaN, and that is no healthy end."""
    values = [trainer.callback_metrics.get(stopper.monitor, 0) for stopper in trainer.early_stopping_callbacks]
    return bool(trainer.should_stop) and all(map(math.isfinite, values))


def _claim_last_checkpoint(trainer: Any) -> str | None:
    for saver in trainer.checkpoint_callbacks:
        if getattr(saver, "save_last", None) is True and not saver.save_weights_only:
            default = os.path.join(saver.dirpath, saver.CHECKPOINT_NAME_LAST + saver.FILE_EXTENSION)
            # Otherwise the resumed run would take the file for another run's, and write last-v1.ckpt beside it.
            saver.last_model_path = saver.last_model_path or default
            return saver.last_model_path
    return None


def _max_steps(trainer: Any) -> int | None:
    # Under manual optimization a batch may take any number of optimizer steps.
    automatic = trainer.lightning_module.automatic_optimization
    steps = trainer.estimated_stepping_batches if automatic else trainer.max_steps
    return int(steps) if 0 <= steps < math.inf else None


def _scheduler_steps(trainer: Any, max_steps: int | None) -> int | None:
    """The shortest scheduler's length, in optimizer steps."""
    if not trainer.lightning_module.automatic_optimization or trainer.num_training_batches == math.inf:
        per_epoch = None
    else:
        per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
    lengths = []
    for config in trainer.lr_scheduler_configs:
        length, unit = scheduler_length(config.scheduler), 1 if config.interval == "step" else per_epoch
        if length and unit:
            unit *= config.frequency
            # A run that ends part of the way through the scheduler's last epoch is as long as the scheduler.
            lengths.append(max_steps if max_steps and math.ceil(max_steps / unit) == length else length * unit)
    return min(lengths, default=None)
