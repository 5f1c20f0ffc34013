"""`Trainer(callbacks=[RecipeCallback()])`, for both `lightning` and `pytorch_lightning`."""

import functools
import importlib
import importlib.util
import math
import multiprocessing
import os
import sys
from pathlib import Path
from typing import Any

from recipe_worker import stopping
from recipe_worker.frameworks import as_metrics, refuse_fresh_start, refuse_lone_ranks, retention
from recipe_worker.job import Job, current_job
from recipe_worker.live import describe, scheduler_length
from recipe_worker.reporter import Reporter

_COMPUTE = {"32": "fp32", "64": "fp64", "16": "fp16", "bf16": "bf16"}


def _callback_classes() -> list[type]:
    """Each package refuses the other's callbacks, so ours descends from whichever the program may be using."""
    packages = ("lightning.pytorch", "pytorch_lightning")
    imported = [name for name in packages if name in sys.modules]
    installed = [name for name in packages if importlib.util.find_spec(name.split(".")[0])]
    return [importlib.import_module(name).Callback for name in imported or installed or packages]


class RecipeCallback(*_callback_classes()):  # type: ignore[misc]
    """Reports a fit to recipe, and on a stop signal saves and exits. Outside recipe it does nothing."""

    def __init__(self) -> None:
        self._reporter = Reporter()
        self._fits = 0
        self._step = 0
        self._max_steps: int | None = None
        self._lr: Any = None
        self._losses: list[Any] = []
        self._training_metrics: set[str] = set()
        self._validation_metrics: set[str] = set()
        self._saves: list[tuple[int, Path, bool]] = []
        self._resumable_step: int | None = None

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if not current_job():
            return
        # Again, since this may be a spawned process. Lightning leaves a signal that has a handler alone,
        # so it will not requeue the job a second time.
        stopping.listen()
        if "save_checkpoint" not in vars(trainer):  # No hook is told where a checkpoint went.
            trainer.save_checkpoint = functools.partial(self._save, trainer)

    def on_sanity_check_start(self, trainer: Any, pl_module: Any) -> None:
        if current_job():
            stopping.listen(chain=False)  # Lightning's own handler of TERM would exit without saving.

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not (job := current_job()):
            return
        stopping.listen(chain=False)
        refuse_lone_ranks(trainer.world_size, "Set its devices and num_nodes to the launcher's")
        self._fits += 1
        self._step, self._max_steps = trainer.global_step, _max_steps(trainer)
        if self._fits == 1:
            refuse_fresh_start(job, self._step, "ckpt_path")
        fields = describe(pl_module, trainer.optimizers, None)
        fields["dtypes"]["compute"] = _COMPUTE.get(str(trainer.precision).split("-")[0])
        if savers := [saver for saver in trainer.checkpoint_callbacks if getattr(saver, "dirpath", None)]:
            counts = [saver.save_top_k for saver in savers]
            fields["checkpoints"] = retention(job, savers[0].dirpath, None if -1 in counts else sum(counts))
        self._reporter.train_start(
            **fields,
            step=self._step,
            resumed_from=trainer.ckpt_path,
            max_steps=self._max_steps,
            scheduler_steps=_scheduler_steps(trainer, self._max_steps),
        )

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if current_job():
            self._report_saves()
            self._lr = trainer.optimizers[0].param_groups[0].get("lr") if trainer.optimizers else None

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if not (job := current_job()):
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
        self._reporter.step(self._step, loss=loss, lr=self._lr, **metrics)
        if self._step != self._max_steps and self._reporter.should_stop():
            for saver in trainer.checkpoint_callbacks:  # They come after us, and this batch may be due a save.
                saver.on_train_batch_end(trainer, pl_module, outputs, batch, batch_idx)
            self._save_and_exit(job, trainer)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if current_job() and not trainer.sanity_checking:
            metrics = {k: v for k, v in as_metrics(trainer.callback_metrics).items() if k not in self._training_metrics}
            self._validation_metrics.update(metrics)
            self._reporter.validation(trainer.global_step, **metrics)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        if current_job():
            self._report_saves()
            self._reporter.train_end(trainer.global_step, "finished")

    def _save(self, trainer: Any, filepath: Any, weights_only: bool | None = None, *args: Any, **kwargs: Any) -> None:
        type(trainer).save_checkpoint(trainer, filepath, weights_only, *args, **kwargs)
        if not weights_only:
            self._resumable_step = trainer.global_step
        if trainer.is_global_zero and "://" not in str(filepath):
            self._saves.append((trainer.global_step, Path(filepath).absolute(), not weights_only))
            self._report_saves()

    def _report_saves(self) -> None:
        """An asynchronous save is reported once its file is there."""
        job = current_job()
        for save in [save for save in self._saves if save[1].exists()]:
            step, path, resumable = save
            self._saves.remove(save)
            self._reporter.checkpoint(step, path, resumable=resumable)
            if job and resumable and path != _stop_checkpoint(job):
                _stop_checkpoint(job).unlink(missing_ok=True)

    def _save_and_exit(self, job: Job, trainer: Any) -> None:
        if self._resumable_step != self._step:
            trainer.save_checkpoint(_claim_last_checkpoint(trainer) or _stop_checkpoint(job))
        trainer.strategy.checkpoint_io.teardown()  # Waits for an asynchronous save.
        self._report_saves()
        self._reporter.train_end(self._step)
        trainer.strategy.barrier()
        # Lightning kills every rank once one that it relaunched exits with anything but 0.
        relaunched = trainer.local_rank > 0 and "RANK" not in os.environ and not multiprocessing.parent_process()
        raise SystemExit(0 if relaunched else stopping.STOPPED_EXIT_CODE)


def _stop_checkpoint(job: Job) -> Path:
    """Where a stop is saved when no ModelCheckpoint keeps a `last`. The next checkpoint replaces it."""
    return job.run_dir / "checkpoints/last-stopped.ckpt"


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
