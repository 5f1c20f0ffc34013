"""Python imports this module as it starts, because the worker has put this folder first on PYTHONPATH.

A command may run any Python, so the modules of this folder keep to the syntax of Python 3.6.
"""

import os
import sys
from importlib.machinery import PathFinder

import recipe_import_hook
import recipe_loader_guard
import recipe_use_log


def _run_hidden_sitecustomize() -> None:
    """Runs the module of the same name, the user's or the system's, that Python would have found without this one."""
    folders = [os.path.abspath(entry) for entry in sys.path]
    later = folders[folders.index(os.path.dirname(os.path.abspath(__file__))) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


recipe_loader_guard.install()
recipe_import_hook.install()
recipe_use_log.install()
_run_hidden_sitecustomize()
