"""A training attempt from start to end."""

import torch

from recipe_worker.errors import UserError
from recipe_worker.instantiation import instantiate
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
    data = instantiate(config["data"])
    keys, batch = config["trainer"], config["data"]["global_batch_size"]
    train_samples, validation_samples = keys["max_iter"] * batch, keys["limit_val_batches"] * batch
    data.prepare(config["model"]["vocab_size"], train_samples, reporter.notice, validation_samples)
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
            f"rank {ranks.rank} ran out of GPU memory: lower data.micro_batch_size, set optim.offload=per_layer, "
            f"or find a layout that fits with `recipe layout --suggest`. PyTorch says: {error}"
        ) from error
    planned = "finished" if trainer.step >= trainer.max_steps else "stop_on_step"
    reporter.train_end(trainer.step, planned if trainer.step >= derived["save_schedule"]["last_step"] else None)
    ranks.leave()


def _train(trainer: Trainer, schedule: Section, reporter: Reporter, progress: Progress, saver: Saver) -> None:
    batches, keys = trainer.config["trainer"]["limit_val_batches"], trainer.config["checkpoint"]
    ending = trainer.step >= schedule["last_step"] or reporter.should_stop()
    while not ending:
        progress.step(trainer.train_step())
        saver.raise_failure()
        ending = trainer.step >= schedule["last_step"] or reporter.should_stop()
        due = trainer.step % schedule["every"] == 0
        if not (due or ending):
            continue
        with progress.paused():
            if due and batches:
                trainer.val_loss = trainer.validate(batches)
                progress.validation(trainer.val_loss)
            ranked = due and keys["save_top_k"] != 0
            # A run that is cut short must be resumable, whatever `save_last` says.
            last = keys["save_last"] or (ending and trainer.step < trainer.max_steps)
            if ranked or last:
                saver.save(_loss_for_name(trainer, batches), ranked, last, progress.diverged)
    saver.wait()


def _loss_for_name(trainer: Trainer, batches: int) -> float:
    """The latest validation's. Before the first, one batch gives a figure without holding up a stop for long."""
    if trainer.val_loss is not None:
        return trainer.val_loss
    return trainer.validate(1) if batches else 0.0
