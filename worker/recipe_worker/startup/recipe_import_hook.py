"""Waits for the program to import a module that we change, and hands it to the `patch` of a module of ours.

Like the loader guard, it is imported before the program is, and so uses only built-in modules.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# For each module, the variable that asks for the change, and our module that makes it.
_PATCHERS = {
    "lightning.pytorch.trainer.trainer": ("RECIPE_ATTACH", "recipe_worker.attach.lightning"),
    "pytorch_lightning.trainer.trainer": ("RECIPE_ATTACH", "recipe_worker.attach.lightning"),
    "transformers.trainer": ("RECIPE_ATTACH", "recipe_worker.attach.transformers"),
    "transformers.training_args": ("RECIPE_ATTACH", "recipe_worker.attach.transformers_ranks"),
    "hydra._internal.config_loader_impl": ("RECIPE_STRUCTURED", "recipe_worker.config_store.restore"),
    "mlflow.tracking.client": ("RECIPE_MLFLOW", "recipe_worker.trackers.own_logger"),
    "wandb.sdk.wandb_init": ("RECIPE_WANDB", "recipe_worker.trackers.own_logger"),
}
_installed = False


def install() -> None:
    global _installed
    is_wanted = any(variable in os.environ for variable, _ in _PATCHERS.values())
    # The program may start another Python, which is too old for recipe_worker.
    if _installed or not is_wanted or sys.hexversion < 0x030A0000:
        return
    _installed = True
    sys.meta_path.insert(0, _PatchOnImport())
    for name in _PATCHERS.keys() & sys.modules.keys():
        _patch(sys.modules[name])


class _PatchOnImport:
    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        spec: Any = PathFinder.find_spec(name, path) if name in _PATCHERS else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_patch(module: "Any") -> None:
                execute(module)
                _patch(module)

            spec.loader.exec_module = execute_and_patch
        return spec


def _patch(module: "Any") -> None:
    variable, patcher = _PATCHERS[module.__name__]
    if variable in os.environ:  # The program may have launched a run of its own, which wants no change.
        import_module(patcher).patch(module)
