"""Continues a run from its newest usable checkpoint, and clears up after the attempt that was cut short."""

import torch

from recipe_worker.announced import require_announced_step, rewinds_of
from recipe_worker.errors import UserError
from recipe_worker.events import write_failure
from recipe_worker.job import Job
from recipe_worker.saved import latest_reports, set_aside
from recipe_worker.train.checkpoints import folder, storage
from recipe_worker.train.checkpoints.folder import Checkpoint
from recipe_worker.train.checkpoints.saver import Saver
from recipe_worker.train.trainer import Trainer


def resume(job: Job, trainer: Trainer, saver: Saver) -> str | None:
    """Loads the checkpoint and gives its path in the run folder, or None if the run has not made one yet."""
    if job.attempt == 0:
        return None
    ranks = trainer.ranks
    found = ranks.on_first(lambda: _own_checkpoints(job, saver))
    chosen = next((checkpoint for checkpoint in found if _load(job, checkpoint, trainer)), None)
    if chosen:
        ranks.on_first(lambda: _check_step(job, chosen.step))
        ranks.on_first(lambda: _check_data(job, chosen, trainer.data.fingerprint))
        # The thread count decides the order of sums. In another world size they differ anyway.
        if ranks.device.type == "cpu" and chosen.metadata["world_size"] == ranks.world_size:
            torch.set_num_threads(chosen.metadata["cpu_threads"])
    ranks.on_first(lambda: _tidy(job, saver, found, chosen))
    return str(chosen.path.relative_to(job.run_dir)) if chosen else None


def _own_checkpoints(job: Job, saver: Saver) -> list[Checkpoint]:
    own, rewinds = [], rewinds_of(job.run_dir)
    for checkpoint in folder.list_checkpoints(saver.folder):
        if not saver.owns(checkpoint):
            job.notice(f"left the checkpoint {checkpoint.path.name} alone: this run did not write it")
        elif rewind := checkpoint.superseded_by(rewinds):
            # Those that were reported have been moved already. A kill may have come before this one's report.
            set_aside(checkpoint.path, rewind, job.notice)
        else:
            own.append(checkpoint)
    return own


def _load(job: Job, checkpoint: Checkpoint, trainer: Trainer) -> bool:
    if checkpoint.problem is None:
        try:
            storage.read_tensors(checkpoint, trainer.tensors())
            trainer.restore(trainer.ranks.on_first(lambda: storage.read_common(checkpoint.path)))
            trainer.context_length = max(trainer.context_length, checkpoint.context_length)
            return True
        except UserError as error:
            checkpoint.problem = str(error)
    job.notice(f"skipped the checkpoint {checkpoint.path.name}: {checkpoint.problem}")
    return False


def _check_step(job: Job, step: int) -> None:
    advice = f"The later checkpoints cannot be loaded. Restore one, or go back with `recipe resume --from-step {step}`"
    require_announced_step(job.run_dir, job.attempt, step, advice)


def _check_data(job: Job, checkpoint: Checkpoint, fingerprint: str) -> None:
    if checkpoint.metadata["data_fingerprint"] == fingerprint:
        return
    change = f"the training data has changed since step {checkpoint.step}"
    since = range(checkpoint.metadata["attempt"] + 1, job.attempt + 1)
    if not any((job.run_dir / f"attempts/{attempt}/allow-changes").exists() for attempt in since):
        raise UserError(f"{change}. Restore the files of data.paths and data.tokenizer, or resume with --allow-changes")
    job.notice(f"{change}: the run goes on with the new data")


def _tidy(job: Job, saver: Saver, found: list[Checkpoint], chosen: Checkpoint | None) -> None:
    reported = {report.path.name for report in latest_reports(job.run_dir, job.attempt) if not report.superseded_by}
    if chosen is None:
        if reported or folder.nested(saver.folder) or not all(checkpoint.unfinished for checkpoint in found):
            raise UserError(
                f"this run saved checkpoints, but {saver.folder} holds no usable one. Nothing was deleted. "
                f"Restore one, or start afresh with `recipe rerun`{folder.problems(found)}{folder.nested(saver.folder)}"
            )
        _check_step(job, 0)
        job.notice("there is no checkpoint to resume from, so training starts from the beginning")
    try:
        for checkpoint in found:
            if checkpoint.unfinished:
                folder.remove(checkpoint.path)
            elif checkpoint.problem and chosen and checkpoint.step >= chosen.step:
                _set_aside(job, checkpoint)
    except OSError as error:
        raise write_failure(saver.folder, error) from error
    if chosen:
        saver.settle(chosen, reported)


def _set_aside(job: Job, checkpoint: Checkpoint) -> None:
    """Its name is about to be used again, and what is left of it may be of use to somebody."""
    place = job.attempt_dir / "damaged" / checkpoint.path.name
    place.parent.mkdir(exist_ok=True)
    checkpoint.path.rename(place)
    job.notice(f"moved the damaged checkpoint to {place.relative_to(job.run_dir)}")
