"""A training attempt from start to end."""

import time

import torch

from recipe_worker.data.preview import prepared
from recipe_worker.errors import UserError
from recipe_worker.job import current_job
from recipe_worker.reporter import Reporter
from recipe_worker.train.checkpoints.resume import resume
from recipe_worker.train.checkpoints.saver import Saver
from recipe_worker.train.config import Section
from recipe_worker.train.parallel.ranks import Ranks
from recipe_worker.train.progress import Progress
from recipe_worker.train.trainer import Trainer
from recipe_worker.train.weights import check_first_weights, set_first_weights


def run_attempt(config: Section, reporter: Reporter) -> None:
    job = current_job()
    if job is None:
        raise UserError("the trainer runs only a compiled plan: start it with `recipe run`")
    derived = job.plan["derived"]
    ranks = Ranks(config, derived["mesh"])
    if job.attempt == 0:
        ranks.on_first(lambda: check_first_weights(config))
    data = prepared(config, reporter.notice)
    try:
        trainer = Trainer(config, ranks, data)
        saver = Saver(job, trainer)
        resumed_from = resume(job, trainer, saver)
        if resumed_from is None:
            set_first_weights(trainer, reporter.notice)
        reporter.train_start(resumed_from=resumed_from, **trainer.describe())
        with Progress(job, trainer) as progress:
            _train(trainer, derived["save_schedule"], reporter, progress, saver)
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"rank {ranks.rank} ran out of GPU memory: lower data.micro_batch_size, set "
            "trainer.activation_checkpointing=true or optim.offload=per_layer, "
            f"or find a layout that fits with `recipe layout --suggest`. PyTorch says: {error}"
        ) from error
    planned = "finished" if trainer.step >= trainer.max_steps else "stop_on_step"
    reporter.train_end(trainer.step, planned if trainer.step >= derived["save_schedule"]["last_step"] else None)
    ranks.leave()


def _train(trainer: Trainer, schedule: Section, reporter: Reporter, progress: Progress, saver: Saver) -> None:
    batches, keys = trainer.config["trainer"]["limit_val_batches"], trainer.config["checkpoint"]
    has_interval = bool(keys.get("every_n_steps") or keys.get("every_n_minutes"))
    ending, saved_at = trainer.step >= schedule["last_step"] or reporter.should_stop(), time.monotonic()
    while not ending:
        if _is_skipped(trainer.step + 1, trainer.config["trainer"].get("skip_steps", [])):
            trainer.advance()
            progress.skipped_step()
        else:
            progress.step(trainer.train_step())
        saver.raise_failure()
        ending = trainer.step >= schedule["last_step"] or reporter.should_stop()
        validates = trainer.step % schedule["every"] == 0
        saves = ending or (_interval_is_over(trainer, saved_at) if has_interval else validates)
        if not (validates or saves):
            continue
        with progress.paused():
            if validates and batches:
                trainer.val_loss = trainer.validate(batches)
                progress.validation(trainer.val_loss)
            ranked = validates and keys["save_top_k"] != 0
            # A run that is cut short must be resumable, whatever `save_last` says.
            last = keys["save_last"] or (ending and trainer.step < trainer.max_steps)
            if ranked or (saves and last):
                saver.save(_loss_for_name(trainer, batches), ranked, last, progress.diverged)
                saved_at = time.monotonic()
    saver.wait()


def _is_skipped(step: int, skipped: list[int | list[int]]) -> bool:
    return any(entry[0] <= step <= entry[1] if isinstance(entry, list) else entry == step for entry in skipped)


def _interval_is_over(trainer: Trainer, saved_at: float) -> bool:
    steps, minutes = (trainer.config["checkpoint"].get(key) for key in ("every_n_steps", "every_n_minutes"))
    if steps and trainer.step % steps == 0:
        return True
    # The ranks' clocks differ, and all must save at the same step.
    return bool(minutes) and trainer.ranks.on_first(lambda: time.monotonic() - saved_at >= 60 * minutes)


def _loss_for_name(trainer: Trainer, batches: int) -> float:
    """The latest validation's. Before the first, one batch gives a figure without holding up a stop for long."""
    if trainer.val_loss is not None:
        return trainer.val_loss
    return trainer.validate(1) if batches else 0.0
