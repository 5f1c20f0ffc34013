"""What is installed for this Python. Run as a program, it prints that, and which of its arguments cannot be imported.

The pre-flight sends this file's text to whatever Python a cluster has, so it keeps to the syntax of Python 3.6.
"""

import sys

if __name__ == "__main__":
    sys.path = [folder for folder in sys.path if folder]  # The working folder may have a json.py of its own.

import contextlib
import json
import os
from importlib.util import find_spec


def describe() -> "dict[str, object]":
    return {"python": sys.executable, "version": sys.version.split()[0], "packages": _packages()}


def record(file: str) -> None:
    """Writes the description once. A full disk must not stop the run here."""
    with contextlib.suppress(OSError), open(file, "x", encoding="utf-8") as output:
        json.dump(describe(), output, indent=2, sort_keys=True)


def activate_environment() -> None:
    """Lets a command find `python` and `torchrun` in an environment that `recipe setup --on` has built."""
    if os.path.exists(os.path.join(sys.prefix, "recipe-files.txt")):
        os.environ["VIRTUAL_ENV"] = sys.prefix
        os.environ["PATH"] = os.pathsep.join([os.path.join(sys.prefix, "bin"), *os.get_exec_path()])


def _packages() -> "dict[str, str]":
    """Versions by name, from the names of folders alone. `importlib.metadata` would open a file for each package."""
    found = {}
    for folder in reversed(sys.path):
        with contextlib.suppress(OSError):
            for entry in os.listdir(folder):
                stem, extension = os.path.splitext(entry)
                if extension in (".dist-info", ".egg-info") and "-" in stem:
                    name, version = stem.split("-")[:2]
                    found[name.lower().replace("_", "-").replace(".", "-")] = version
    return found


def _can_import(name: str) -> bool:
    return name in sys.modules or find_spec(name) is not None


if __name__ == "__main__":
    print(json.dumps({"missing": [name for name in sys.argv[1:] if not _can_import(name)], **describe()}))
