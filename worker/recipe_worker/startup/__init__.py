"""Code that runs at the start of every Python process of a job, including those that the program starts."""

import importlib
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def protect_data_loaders() -> None:
    """Installs the loader guard in this process, and through `sitecustomize` in every Python below it."""
    others = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry != _FOLDER]
    os.environ["PYTHONPATH"] = os.pathsep.join([_FOLDER, *others] if any(others) else [_FOLDER])
    sys.path.append(_FOLDER)
    # By the name that it has in those other processes, so that each process holds one copy of it.
    importlib.import_module("recipe_loader_guard").install()


def attach_to_trainers(wanted: bool) -> None:
    """Carries out the task's `attach`, here and in every Python below. It follows `protect_data_loaders`."""
    os.environ.pop("RECIPE_ATTACH", None)
    if wanted:
        os.environ["RECIPE_ATTACH"] = "1"
        importlib.import_module("recipe_attach_hook").install()
