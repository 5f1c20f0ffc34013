"""Has a program's own W&B or MLflow logger continue one tracker run, where the run has a tracker of that kind.

The loggers of Lightning and Transformers go through the two functions that are wrapped here.
"""

import contextlib
import functools
import inspect
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recipe_worker.job import Job, current_job
from recipe_worker.trackers import mlflow_runs
from recipe_worker.trackers.run import write_note

# Lightning's logger takes this experiment when the program has chosen none.
_LIGHTNINGS_DEFAULT = "lightning_logs"


def patch(module: Any) -> None:
    job = current_job()
    if not job:
        return
    try:
        (_patch_wandb if module.__name__.startswith("wandb") else _patch_mlflow)(module, job)
    except (AttributeError, ImportError) as error:  # Another version of the client must not end the run.
        job.notice(f"The program's own logger cannot be made to continue one tracker run: {error}")


def _keys(kind: str) -> Iterator[str]:
    """A program may open several tracker runs, one after another. Each is continued, and the first is ours."""
    run_id = os.environ[f"RECIPE_{kind.upper()}"]
    return itertools.chain([run_id], (f"{run_id}-{number}" for number in itertools.count(2)))


def _folder(job: Job) -> Path:
    folder = job.run_dir / "audience"
    folder.mkdir(exist_ok=True)
    return folder


def _patch_wandb(module: Any, job: Job) -> None:
    init, keys, noted = module.init, _keys("wandb"), list[str]()

    @functools.wraps(init)
    def init_or_continue(*args: Any, **kwargs: Any) -> Any:
        import wandb

        if job.rank != 0 or wandb.run is not None:
            return init(*args, **kwargs)
        given = inspect.signature(init).bind(*args, **kwargs)
        # An agent of W&B's own sweeps chooses the id itself, and a fork takes no `resume`.
        chosen = [given.arguments.get(name) for name in ("id", "fork_from", "resume_from")]
        if not any([*chosen, os.environ.get("WANDB_RUN_ID"), os.environ.get("WANDB_SWEEP_ID")]):
            given.arguments.update(id=next(keys), resume=given.arguments.get("resume") or "allow")
        run = init(*given.args, **given.kwargs)
        if not noted and not run.disabled:
            noted.append(run.id)
            with contextlib.suppress(OSError):
                address = {"id": run.id, "project": run.project or None, "entity": run.entity or None}
                write_note(_folder(job) / "own-wandb.json", address)
        return run

    module.init = init_or_continue


def _patch_mlflow(module: Any, job: Job) -> None:
    from mlflow.entities import Param, RunTag

    client_class, keys, continued = module.MlflowClient, _keys("mlflow"), list[str]()
    create_run, log_batch, log_param = client_class.create_run, client_class.log_batch, client_class.log_param

    @functools.wraps(create_run)
    def create_or_continue(
        self: Any, experiment_id: str, start_time: int | None = None, tags: Any = None, run_name: str | None = None
    ) -> Any:
        if job.rank != 0 or "mlflow.parentRunId" in (tags or {}):
            return create_run(self, experiment_id, start_time, tags, run_name)
        if self.get_experiment(experiment_id).name == _LIGHTNINGS_DEFAULT:
            experiment_id = mlflow_runs.experiment_id(self, os.environ.get("MLFLOW_EXPERIMENT_NAME"))
        key = next(keys)
        tags = {**(tags or {}), mlflow_runs.ID_TAG: key}
        name = run_name or tags.get("mlflow.runName") or f"{job.sealed['recipe']} {key}"
        create = functools.partial(create_run, self, experiment_id, start_time, tags, name)
        run_id = mlflow_runs.find_or_create(self, experiment_id, key, _folder(job), create).info.run_id
        self.update_run(run_id, status="RUNNING", name=run_name)
        log_batch(self, run_id, tags=[RunTag(name, str(value)) for name, value in tags.items()])
        if not continued:
            # Our writer may or may not have come first, and that must not decide which value a parameter keeps.
            mlflow_runs.log_config(self, run_id, job.sealed["config"])
            with contextlib.suppress(OSError):
                write_note(_folder(job) / "own-mlflow.json", {"id": run_id})
        continued.append(run_id)
        return self.get_run(run_id)

    # A parameter that we or an earlier attempt have logged with another value must not end the program.
    @functools.wraps(log_batch)
    def log_batch_or_change(
        self: Any, run_id: str, metrics: Any = (), params: Any = (), *args: Any, **kwargs: Any
    ) -> Any:
        def log(some: Any) -> Any:
            return log_batch(self, run_id, metrics, some, *args, **kwargs)

        return mlflow_runs.log_params(self, run_id, params, log) if params and run_id in continued else log(params)

    @functools.wraps(log_param)
    def log_param_or_change(self: Any, run_id: str, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        def log(some: Any) -> Any:
            return log_param(self, run_id, key, value, *args, **kwargs) if some else value

        return mlflow_runs.log_params(self, run_id, [Param(key, str(value))], log) if run_id in continued else log(True)

    client_class.create_run = create_or_continue
    client_class.log_batch, client_class.log_param = log_batch_or_change, log_param_or_change
