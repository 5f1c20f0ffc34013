"""Waits for the program to import a framework's Trainer, and hands that module to `recipe_worker.attach`.

Like the loader guard, it is imported before the program is, and so uses only built-in modules.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PATCHERS = {
    "lightning.pytorch.trainer.trainer": "recipe_worker.attach.lightning",
    "pytorch_lightning.trainer.trainer": "recipe_worker.attach.lightning",
    "transformers.trainer": "recipe_worker.attach.transformers",
}
_installed = False


def install() -> None:
    global _installed
    # The program may start another Python, which is too old for recipe_worker.
    if _installed or "RECIPE_ATTACH" not in os.environ or sys.hexversion < 0x030A0000:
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
    if "RECIPE_ATTACH" in os.environ:  # The program may have launched a run of its own, which does not attach.
        import_module(_PATCHERS[module.__name__]).patch(module.Trainer)
