"""Code that runs at the start of every Python process of a job, including those that the program starts."""

import importlib
import os
import sys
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
