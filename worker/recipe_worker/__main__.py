"""`python recipe_worker/__main__.py RUN_DIR/attempts/N`: runs the task of that attempt's plan.

It is started by its path, since `python -m` would let a `types.py` in the project stand in for Python's own.
"""

import os
import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # This folder, whose `lightning.py` is not Lightning.
    # `launcher.env` or a container's image may have changed PYTHONPATH, and an installed copy must not come first.
    worker_dir = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if sys.path[0] != worker_dir:
        sys.path.insert(0, worker_dir)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [worker_dir, os.environ.get("PYTHONPATH")]))
    preloaded = set(sys.modules)
    from recipe_worker import entry, search_path

    search_path.preloaded = preloaded
    sys.exit(entry.main(sys.argv[1:]))
