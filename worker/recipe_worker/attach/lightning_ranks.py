"""Reconciles the ranks that a Lightning Trainer asks for with the processes that the launcher has started."""

import os
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.job import Job, process_group

_OF_ONE_RANK = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID")


def let_lightning_start_ranks() -> None:
    """Where each node has one process, Lightning starts the node's other ranks itself, as under plain `python`."""
    if _ranks_started_per_node() == 1 and process_group() is None:
        for name in _OF_ONE_RANK:
            os.environ.pop(name, None)
        if "SLURM_JOB_NAME" in os.environ:
            os.environ["SLURM_JOB_NAME"] = "interactive"  # Tells Lightning that srun has not started them.


def use_started_ranks(trainer: Any) -> None:
    """Where the launcher has started every rank, `ddp_spawn` must not start them all again in each."""
    strategy = trainer.strategy
    if _ranks_started_per_node() and getattr(strategy, "_start_method", "popen") != "popen":
        strategy._start_method = "popen"
        strategy._configure_launcher()


def refuse_other_shape(job: Job, trainer: Any) -> None:
    """Too few processes would wait for the others for half an hour, and too many would train apart."""
    launcher = job.sealed["launcher"]
    nodes = launcher.get("nodes", 1)
    if trainer.num_nodes != nodes and launcher.get("mode") != "head":
        raise UserError(
            f"the Trainer has num_nodes={trainer.num_nodes}, but launcher.nodes is {nodes}. Give both the same value"
        )
    started = _ranks_started_per_node()
    if started and trainer.num_devices != started:
        raise UserError(
            f"{started} ranks were started on each node, but the Trainer has devices={trainer.num_devices}. "
            f"Set its devices to {started}, or set launcher.nproc_per_node=1 to let Lightning start its own ranks"
        )
    if trainer.world_size != trainer.num_devices * trainer.num_nodes:
        raise UserError(
            f"the Trainer has devices={trainer.num_devices}, but its cluster environment finds {trainer.world_size} "
            f"ranks in all. Set launcher.nproc_per_node={trainer.num_devices}"
        )


def _ranks_started_per_node() -> int | None:
    """None if Lightning starts its own. It ignores the other variables without TORCHELASTIC_RUN_ID."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else None
