"""Prints the signature of each dotted name in the arguments, as one JSON list."""

import json
import os
import sys
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.instantiation import InstantiationError, locate
from recipe_worker.signatures.describe import describe


def main(names: list[str]) -> None:
    # Modules print as they are imported, native ones too, so the answer gets a descriptor of its own.
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        targets: dict[str, Any] = {}
        failures = []
        # All are imported before any is read, since a class is described differently once it has subclasses.
        for name in names:
            try:
                targets[name] = locate(name, "")
            except (UserError, InstantiationError) as error:
                missing = isinstance(error, UserError)
                failures.append({"target": name, "error": str(error).removeprefix(": "), "missing": missing})
            except SystemExit:
                error_text = f"importing {name} ends Python. Put its script under: if __name__ == '__main__'"
                failures.append({"target": name, "error": error_text, "missing": False})
        signatures = [describe(name, target) for name, target in targets.items()]
        json.dump({"signatures": signatures, "failures": failures}, answer)


if __name__ == "__main__":
    names, sys.argv = sys.argv[1:], sys.argv[:1]
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    sys.path.insert(0, os.getcwd())  # Only now, since the project may have a `json.py` of its own.
    main(names)
