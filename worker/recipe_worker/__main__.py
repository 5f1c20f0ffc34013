"""`python recipe_worker/__main__.py RUN_DIR/attempts/N`: runs the task of that attempt's plan.

It is started by its path, since `python -m` would let a `types.py` in the project stand in for Python's own.
"""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # This folder, whose `lightning.py` is not Lightning.
    preloaded = set(sys.modules)
    from recipe_worker import entry, search_path

    search_path.preloaded = preloaded
    sys.exit(entry.main(sys.argv[1:]))
