"""Shared by the scripts that a command runs once: JSON comes in on stdin, and the answer is the last line of stdout."""

import json
import sys
from collections.abc import Callable

from recipe_worker.errors import UserError


def answer(function: Callable[..., object]) -> None:
    try:
        print(json.dumps({"result": function(**json.load(sys.stdin.buffer))}))
    except (UserError, OSError, ImportError) as error:
        print(json.dumps({"error": str(error), "is_usage": isinstance(error, UserError)}))


def notice(message: str) -> None:
    print(json.dumps({"notice": message}), flush=True)
