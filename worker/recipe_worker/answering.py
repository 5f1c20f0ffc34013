"""The other end of `src/python/python-process.ts`: each line of JSON on standard input gets one on standard output."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.events import parse_json


def answer_calls(answer: Callable[[str, dict[str, Any]], dict[str, Any]], library: str) -> None:
    """Returns when the input ends. `library` gets the blame for an exception that we have not explained."""
    # Whatever a library prints must not be taken for an answer.
    with os.fdopen(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)
        for line in sys.stdin.buffer:
            try:
                reply = answer(*parse_json(line))
            except UserError as error:
                reply = {"error": str(error)}
            except Exception as error:
                reply = {"error": f"{library} failed with {type(error).__name__}: {error}"}
            print(json.dumps(reply), file=answers)
