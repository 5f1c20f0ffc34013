"""Runs a program until it starts Hydra, and prints what it has registered by then, as one JSON object.

The arguments are the folder that paths are given from, `script` or `module`, and the program.
"""

import json
import os
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn


def main(folder: str, kind: str, program: str) -> None:
    # Modules print as they are imported, native ones too, so the answer gets a descriptor of its own.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    project = Path.cwd()

    from hydra._internal.hydra import Hydra

    from recipe_worker.config_store.describe import store_text

    def write_answer(hydra: Hydra, config_name: str | None, *_args: Any, **_kwargs: Any) -> NoReturn:
        tree = _tree_of(hydra)
        body = store_text(tree and os.path.relpath(tree, folder), config_name)
        sources = sorted({os.path.relpath(file, folder) for file in _imported_from(project)})
        json.dump({"sources": sources, "body": body}, answer)
        answer.flush()
        os._exit(0)  # An exception could be caught by the program, which would then go on.

    for method in ("run", "multirun"):
        setattr(Hydra, method, write_answer)
    sys.argv = [program]
    sys.path.insert(0, str(project) if kind == "module" else os.path.dirname(os.path.realpath(program)))
    if kind == "module":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(program, run_name="__main__")


def _tree_of(hydra: Any) -> str | None:
    """The folder that the program gave as its `config_path`."""
    entries = hydra.config_loader.get_search_path().get_path()
    path: str | None = next((entry.path for entry in entries if entry.provider == "main"), None)
    if path is None or not path.startswith("pkg://"):
        return path and path.removeprefix("file://")
    spec = find_spec(path.removeprefix("pkg://").replace("/", ".").rstrip("."))
    folders = (spec and spec.submodule_search_locations) or []
    # With no `config_path`, Hydra searches the package of whatever called it, which may be hydra-zen's own.
    return next((folder for folder in folders if any(Path(folder).rglob("*.y*ml"))), None)


def _imported_from(project: Path) -> list[Path]:
    """The project's own files. Its environment, and `recipe_worker`, may lie within it too."""
    names = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    files = [Path(name) for name in names if isinstance(name, str) and name.endswith(".py")]
    others = [Path(sys.base_prefix), Path(__file__).parents[1]]
    return [
        file
        for file in files
        if file.is_relative_to(project)
        and file.is_file()
        and not {"site-packages", "dist-packages"} & set(file.parts)
        and not any(file.is_relative_to(other) and other.is_relative_to(project) for other in others)
    ]


if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    main(*sys.argv[1:])
