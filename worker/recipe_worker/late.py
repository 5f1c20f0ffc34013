"""Late values: what a plan leaves open until the job starts."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recipe_worker import template, upstream
from recipe_worker.errors import UserError
from recipe_worker.template import Resolvers, Unfillable, Unfilled

_NO_DEFAULT = object()


def job_resolvers(run_dir: Path, last_checkpoint: Callable[[], str | None]) -> dict[str, Callable[..., Any]]:
    """Every resolver that a job knows, by name."""
    project_dir = os.environ.get("RECIPE_PROJECT_DIR") or os.getcwd()
    package_dir = os.environ.get("RECIPE_PACKAGE_DIR") or str(Path(__file__).parents[2])
    created = time.localtime(float(os.environ.get("RECIPE_NOW") or time.time()))
    resolvers: dict[str, Callable[..., Any]] = {
        "run": _table("run", {"dir": str(run_dir), "last_checkpoint": last_checkpoint}),
        "project": _table("project", {"dir": project_dir}),
        "package": _table("package", {"dir": package_dir}),
        "cluster": _table("cluster", json.loads(os.environ.get("RECIPE_CLUSTER_VARS") or "{}")),
        "hydra": _table(
            "hydra", {"runtime.output_dir": str(run_dir), "run.dir": str(run_dir), "runtime.cwd": project_dir}
        ),
        **upstream.resolvers(run_dir),
        "now": lambda *pattern: time.strftime(",".join(map(str, pattern)), created),
        "secret": _environment_variable,
        "oc.env": _environment_variable,
        "oc.decode": lambda text: template.decode(text, resolvers) if isinstance(text, str) else text,
    }
    return resolvers


def map_text(node: Any, change: Callable[[str, str], Any], path: str = "") -> Any:
    """A copy of plain data, with `change(text, path)` in place of each text."""
    if isinstance(node, dict):
        return {key: map_text(value, change, f"{path}.{key}" if path else key) for key, value in node.items()}
    if isinstance(node, list):
        return [map_text(value, change, f"{path}.{index}") for index, value in enumerate(node)]
    return change(node, path) if isinstance(node, str) else node


def fill_all(node: Any, resolvers: Resolvers, path: str = "", null: str = "None") -> Any:
    """Fills every late value, or raises one error that names all those that cannot be filled."""
    problems = []

    def fill(text: str, key: str) -> Any:
        value = _fill(text, resolvers, null)
        if isinstance(value, Unfilled):
            problems.append(f"{key}: cannot fill {text}: {value.reason}")
        return value

    filled = map_text(node, fill, path)
    if problems:
        raise UserError("\n".join(problems))
    return filled


def fill_known(node: Any, resolvers: Resolvers) -> Any:
    """Fills the texts that can be filled, and leaves the others as written."""
    return map_text(node, lambda text, _: text if isinstance(value := _fill(text, resolvers), Unfilled) else value)


def _fill(text: str, resolvers: Resolvers, null: str = "None") -> Any:
    try:
        return template.fill(text, resolvers, null)
    except Unfillable as error:
        return Unfilled([], str(error))


def _table(name: str, values: dict[str, Any]) -> Callable[..., Any]:
    def look_up(key: Any = "") -> Any:
        if str(key) not in values:
            raise Unfillable(f"{name} has no value named {key} here (it has {', '.join(values) or 'none'})")
        value = values[str(key)]
        return value() if callable(value) else value

    return look_up


def _environment_variable(name: Any, default: Any = _NO_DEFAULT) -> Any:
    if str(name) in os.environ:
        return os.environ[str(name)]
    if default is _NO_DEFAULT:
        raise Unfillable(f"the environment variable {name} is not set in the job")
    return default if default is None or isinstance(default, Unfilled) else str(default)
