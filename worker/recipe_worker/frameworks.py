"""What the Lightning and Transformers callbacks share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.job import Job, current_job

_PARAMETERS = ("self", "step", "loss", "lr", "grad_norm", "tokens_per_s")


def job_unless_attached() -> Job | None:
    """The job of a callback that the program passes itself. Under `attach` it has none, since ours does its work."""
    return None if "RECIPE_ATTACH" in os.environ else current_job()


def as_metrics(logged: Mapping[str, Any]) -> dict[str, Any]:
    """A framework's logged values, less those that a step event has a field for."""
    return {name: value for name, value in logged.items() if name not in _PARAMETERS}


def refuse_fresh_start(job: Job, step: int, argument: str) -> None:
    """A requeued job that started over would lose its work, and prune the checkpoints that hold it."""
    if step == 0 and job.last_checkpoint:
        raise UserError(
            f"this attempt would start from step 0, though the run has the checkpoint {job.last_checkpoint}. "
            f"Pass {argument}=Reporter().last_checkpoint, or the config value ${{run:last_checkpoint}}"
        )


def refuse_lone_ranks(world_size: int, advice: str) -> None:
    """Ranks that know nothing of each other would each train on all the data, and write the same checkpoints."""
    started = int(os.environ.get("WORLD_SIZE", 1))
    if started > 1 and world_size == 1:
        raise UserError(f"{started} ranks were started, but the Trainer is not distributed. {advice}")


def retention(job: Job, layout: str, folder: str, keep: int | None) -> dict[str, Any]:
    """`train_start.checkpoints`: where the framework saves, and how many it retains beside the last."""
    return {"layout": layout, "dir": job.stored_path(Path(folder)), "keep": keep}
