"""Opens a project to imports once the worker has its own, so that neither gets the other's `signal.py`."""

import sys
from importlib.machinery import PathFinder

# What Python had imported before the worker did. `__main__` knows it exactly.
preloaded = set(sys.modules)
# `runpy` imports pkgutil as it runs a script.
_NEEDED_LATER = {"recipe_worker", "pkgutil"}


def put_first(folder: str) -> None:
    """From here on, imports find what they would in a fresh Python that had started in this folder."""
    sys.path.insert(0, folder)
    ours = {name for name in sys.modules if "." not in name} - preloaded - _NEEDED_LATER
    # A folder without an `__init__.py` has no origin, and hides nothing.
    hidden = {name for name in ours if (spec := PathFinder.find_spec(name, [folder])) and spec.origin}
    for name in [name for name in sys.modules if name.partition(".")[0] in hidden]:
        del sys.modules[name]
