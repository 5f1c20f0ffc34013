"""Keeps one tracker's client open, for a supervisor or for `recipe sync`."""

import contextlib
import importlib
import os
import signal
import sys
from typing import Any

# Whoever runs a tracker has not asked to report to its makers. A failure is tried again by our caller, who can wait.
QUIET_AND_QUICK = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "WANDB_ERROR_REPORTING": "false",
}


def main() -> None:
    from recipe_worker.answering import answer_calls
    from recipe_worker.errors import UserError
    from recipe_worker.trackers.run import Run, locked

    # A scheduler signals every process of a job, and this one has yet to send how the job ends.
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    for name, value in QUIET_AND_QUICK.items():
        os.environ.setdefault(name, value)
    writer: Any = None
    held = contextlib.ExitStack()

    def answer(call: str, arguments: dict[str, Any]) -> dict[str, Any]:
        nonlocal writer
        if call == "open":
            kind, run = arguments["tracker"]["kind"], Run(**arguments["run"])
            try:
                module = importlib.import_module(f"recipe_worker.trackers.to_{kind}")
            except ImportError as error:
                advice = f"Install it with: {sys.executable} -m pip install {kind}"
                raise UserError(f"Its client cannot be imported ({error}). {advice}") from error
            # The supervisor of the attempt before may still be sending its end.
            held.enter_context(locked(run.folder().with_suffix(".lock")))
            writer = module.Writer(arguments["tracker"], run)
            return {"position": writer.position}
        getattr(writer, call)(**arguments)
        if call == "leave":
            writer = None
            held.close()
        return {}

    answer_calls(answer, "Its client")
    # Left alone, a client would call the run finished as this process exits.
    with contextlib.suppress(Exception):
        if writer and writer.run.is_live:
            writer.leave("unknown", "its supervisor was killed", None)


if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    main()
