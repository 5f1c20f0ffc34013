"""Runs inside Hydra, to make a job on the sealed config look like one that Hydra composed.

The sealed config lists `install` among Hydra's callbacks, so it also runs in the ranks that a program starts itself.
"""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from recipe_worker import stopping
from recipe_worker.events import parse_json
from recipe_worker.job import Job, current_job
from recipe_worker.tasks.hydra import HOOKS_KEY, config_overrides, for_hydra, point_number
from recipe_worker.template import as_template

# Empty files in the folders of a sweep's points.
_SWEEP_BEGAN, _POINT_ENDED, _SWEEP_ENDED = ".hydra-sweep-began", ".hydra-point-ended", ".hydra-sweep-ended"


class _Mark(Callback):
    """Tells the job's own run from any other that the program starts."""


def install() -> Callback:
    _wrap_callbacks()
    return _Mark()


@functools.cache
def _wrap_callbacks() -> None:
    """A callback alone would not do: Hydra turns its errors into warnings, and it cannot hold back the others."""
    run_start, run_end = Callbacks.on_run_start, Callbacks.on_run_end

    def job_of(callbacks: Callbacks) -> Job | None:
        return current_job() if any(isinstance(callback, _Mark) for callback in callbacks.callbacks) else None

    def on_run_start(self: Callbacks, config: DictConfig, **kwargs: Any) -> None:
        if job := job_of(self):
            _describe_job(job, config.hydra)
            _search_own_tree(job)
        if not job or point_number(job) is None:
            run_start(self, config, **kwargs)
        elif _tells_sweep(job, self) and _is_first_to_make(_points(job)[0] / _SWEEP_BEGAN):
            self.on_multirun_start(config, **kwargs)

    def on_run_end(self: Callbacks, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        job, completed = job_of(self), job_return.status == JobStatus.COMPLETED
        if job and completed and job_return.return_value is not None:
            job.report("result", value=job_return.return_value)
        if not job or point_number(job) is None:
            run_end(self, config, job_return=job_return, **kwargs)
        elif _tells_sweep(job, self) and completed and not stopping.received() and _ends_sweep(job):
            self.on_multirun_end(config, **kwargs)

    Callbacks.on_run_start, Callbacks.on_run_end = on_run_start, on_run_end  # type: ignore[method-assign, assignment]


def _describe_job(job: Job, hydra: DictConfig) -> None:
    """Sets what Hydra works out from its command line, which holds none of the run's overrides."""
    task = job.sealed["task"]
    with open_dict(hydra), open_dict(hydra.callbacks), open_dict(hydra.runtime.choices):
        del hydra.callbacks[HOOKS_KEY]
        hydra.runtime.choices.update(task["choices"])
        if launcher := task.get("hydra", {}).get("launcher"):
            hydra.launcher = None  # Otherwise the values must fit the basic launcher's schema.
            hydra.launcher = for_hydra(job, launcher["settings"])
    if job.rank != 0:
        hydra.output_subdir = None  # The ranks share the folder.
    overrides = config_overrides(job)
    if point_number(job) is not None:
        hydra.mode = RunMode.MULTIRUN
        overrides = [_as_sweeper_writes(text) for text in overrides]
        hydra.overrides.task = [as_template(text) for text in overrides]
    style = hydra.job.config.override_dirname
    named = [text for text in overrides if text.lstrip("+~").split("=")[0].split("@")[0] not in style.exclude_keys]
    hydra.job.override_dirname = as_template(style.item_sep.join(sorted(named)).replace("=", style.kv_sep))


def _as_sweeper_writes(text: str) -> str:
    """Hydra's sweeper reads each override and writes it again, so that `lr=1e-3` becomes `lr=0.001`."""
    with contextlib.suppress(HydraException):  # We accept some text that Hydra's grammar does not.
        override = OverridesParser.create().parse_override(text)
        if not override.is_delete():
            return f"{override.get_key_element()}={override.get_value_element_as_str()}"
    return text


def _search_own_tree(job: Job) -> None:
    """From here on, `hydra.compose` reads the program's tree and not the sealed config."""
    folder, hydra = job.sealed["task"].get("config_dir"), GlobalHydra.instance().hydra
    if folder is not None and hydra:
        path = os.path.join(job.resolvers["project"]("dir"), folder)
        hydra.config_loader = ConfigLoaderImpl(create_config_search_path(path))


def _tells_sweep(job: Job, callbacks: Callbacks) -> bool:
    return job.rank == 0 and len(callbacks.callbacks) > 1


def _points(job: Job) -> list[Path]:
    """The folders of this run's sweep. A point that is run again by itself is a sweep of one."""
    sweep = parse_json((job.run_dir / "run.json").read_bytes())["sweep"]
    return (sorted(job.run_dir.parent.glob(f"{sweep['id']}-*")) if sweep else []) or [job.run_dir]


def _ends_sweep(job: Job) -> bool:
    (job.run_dir / _POINT_ENDED).touch()
    points = _points(job)
    return all((point / _POINT_ENDED).exists() for point in points) and _is_first_to_make(points[0] / _SWEEP_ENDED)


def _is_first_to_make(path: Path) -> bool:
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
