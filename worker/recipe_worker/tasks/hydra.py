"""Runs an unchanged `@hydra.main` program on the sealed config, in place of a fresh composition."""

import os
import re
from typing import Any

from recipe_worker import late, template
from recipe_worker.errors import UserError
from recipe_worker.job import Job
from recipe_worker.tasks.arguments import fill_arguments
from recipe_worker.tasks.config_file import config_text, write_for_rank
from recipe_worker.tasks.program import run_as_main
from recipe_worker.template import Interpolation, Unfillable, Unfilled, as_template

# Hydra has no resolver of the first four names, and its own `now` would differ between ranks and attempts.
_FILLED_HERE = ("run", "project", "package", "cluster", "now")
_PASSED_AS_THEY_ARE = ("job", "callbacks", "job_logging", "hydra_logging", "verbose", "searchpath", "output_subdir")
HOOKS_KEY = "_recipe"


def run_hydra(job: Job, task: dict[str, Any]) -> None:
    config = for_hydra(job, job.sealed["config"])
    for reference in task.get("references", []):
        _set(config, reference["path"], for_hydra(job, reference["text"]))
    for change in task["resume"] if job.attempt else []:
        # With nothing to resume from, the first attempt's value stands: it may name pretrained weights.
        if "${run:last_checkpoint}" not in str(change["value"]) or job.last_checkpoint:
            _set(config, change["path"], for_hydra(job, change["value"]))
    config = _with_integer_keys(config, {tuple(path) for path in task.get("integer_keys", [])})
    settings = task.get("hydra", {})
    groups = [{f"override {group}": choice} for group, choice in settings.get("groups", {}).items()]
    config["defaults"] = [*task.get("config_store", []), "_self_", *groups]
    config["hydra"] = _hydra_node(job, task)
    # The name is kept, since a schema in Hydra's ConfigStore is found by it.
    sealed = write_for_rank(job, f"{task['config_name']}.yaml", config_text(config, nan=".nan"))
    # Otherwise Hydra prints the exception itself and exits, and no event would say what went wrong.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    arguments = [f"--config-path={sealed.parent}", f"--config-name={sealed.stem}"]
    arguments += fill_arguments(job, task["args"], "task.args")
    run_as_main(job, task, arguments + for_hydra(job, settings.get("overrides", [])))


def _hydra_node(job: Job, task: dict[str, Any]) -> dict[str, Any]:
    settings = task.get("hydra", {"output_subdir": None})
    node: dict[str, Any] = for_hydra(job, {key: value for key, value in settings.items() if key in _PASSED_AS_THEY_ARE})
    own_job = node.setdefault("job", {})
    if "chdir" in task:
        own_job["chdir"] = task["chdir"]
    if "hydra" in task:
        node["sweep"] = {"dir": as_template(str(job.run_dir.parent)), "subdir": as_template(job.run_dir.name)}
    if (number := point_number(job)) is not None:
        own_job.update(num=number, id=str(number))
    if settings.get("launcher", {}).get("name") == "submitit_slurm" and "SLURM_JOB_ID" in os.environ:
        in_array = [os.environ.get(f"SLURM_ARRAY_{part}_ID", "") for part in ("JOB", "TASK")]
        own_job["id"] = "_".join(in_array) if all(in_array) else os.environ["SLURM_JOB_ID"]
    return {
        **node,
        "run": {"dir": as_template(str(job.run_dir))},
        "callbacks": {HOOKS_KEY: {"_target_": f"{__package__}.hydra_hooks.install"}, **node.get("callbacks", {})},
        "runtime": {"choices": task["choices"]},
        "overrides": {"task": [as_template(override) for override in config_overrides(job)]},
    }


def for_hydra(job: Job, node: Any) -> Any:
    """Fills our own late values, and leaves to the program what it can resolve itself."""
    resolvers = {name: job.resolvers[name] for name in _FILLED_HERE}
    resolvers["secret"] = lambda name: Unfilled([Interpolation(f"${{oc.env:{name}}}")], "it is a secret")

    def fill(text: str, _path: str) -> Any:
        try:
            value = template.fill(text, resolvers)
        except Unfillable:
            return text
        return as_template(value) if isinstance(value, str | Unfilled) else value

    return late.map_text(node, fill)


def config_overrides(job: Job) -> list[str]:
    """The plan's overrides, less those of the launcher and of Hydra itself."""
    launcher = r"recipe\.launcher" if "launcher" in job.sealed["config"] else r"(recipe\.)?launcher"
    return [text for text in job.sealed["overrides"] if not re.match(rf"[+~]*(hydra|{launcher})[./=]", text)]


def point_number(job: Job) -> int | None:
    """This run's place in its sweep, if Hydra's settings are honoured."""
    matches = [re.fullmatch(r"\+*hydra\.job\.num=(\d+)", text) for text in job.sealed["overrides"]]
    numbers = [int(match[1]) for match in matches if match]
    return numbers[-1] if numbers and "hydra" in job.sealed["task"] else None


def _with_integer_keys(node: Any, paths: set[tuple[str, ...]], path: tuple[str, ...] = ()) -> Any:
    if isinstance(node, list):
        return [_with_integer_keys(item, paths, (*path, str(index))) for index, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    items = {key: _with_integer_keys(item, paths, (*path, key)) for key, item in node.items()}
    return {int(key) if (*path, key) in paths else key: item for key, item in items.items()}


def _set(node: Any, path: list[str], value: Any) -> None:
    try:
        for key in path[:-1]:
            if isinstance(node, dict) and not isinstance(node.get(key), dict | list):
                node[key] = {}
            node = node[int(key) if isinstance(node, list) else key]
        node[int(path[-1]) if isinstance(node, list) else path[-1]] = value
    except (ValueError, IndexError, TypeError) as error:
        raise UserError(f"resume: cannot set {'.'.join(path)}: {error}") from error
