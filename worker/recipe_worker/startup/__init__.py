"""Code that runs at the start of every Python process of a job, including those that the program starts."""

import contextlib
import importlib
import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def protect_data_loaders() -> None:
    """Installs the loader guard in this process, and through `sitecustomize` in every Python below it."""
    others = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry != _FOLDER]
    os.environ["PYTHONPATH"] = os.pathsep.join([_FOLDER, *others] if any(others) else [_FOLDER])
    sys.path.append(_FOLDER)
    # By the name that it has in those other processes, so that each process holds one copy of it.
    importlib.import_module("recipe_loader_guard").install()


def patch_on_import(task: dict[str, Any]) -> None:
    """Carries out the task's `attach` and `structured`, here and in every Python below.

    It must follow `protect_data_loaders`, which puts this folder on the path.
    """
    for option in ("attach", "structured"):
        os.environ.pop(f"RECIPE_{option.upper()}", None)
        if task.get(option):
            os.environ[f"RECIPE_{option.upper()}"] = "1"
    importlib.import_module("recipe_import_hook").install()


def log_use_of_project(attempt_dir: Path, record: dict[str, Any]) -> None:
    """For a pipeline's stage, starts the log of what it uses, here and in every Python below.

    It must follow `protect_data_loaders`, which puts this folder on the path.
    """
    os.environ.pop("RECIPE_USE_LOG", None)
    if "identity" not in record:
        return
    # Appending is safe between the processes of one node, but not over a network file system.
    file = attempt_dir / "used" / f"{socket.gethostname()}.jsonl"
    with contextlib.suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as log:
            log.write(json.dumps(["import", "recipe_worker"]) + "\n")
    copy = os.environ.get("RECIPE_PROJECT_DIR") or os.getcwd()
    places = {"file": file, "copy": copy, "project": record["project"], "runs": attempt_dir.parents[3]}
    os.environ["RECIPE_USE_LOG"] = json.dumps({name: str(path) for name, path in places.items()})
    importlib.import_module("recipe_use_log").install()
