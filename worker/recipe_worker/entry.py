"""The life of a worker process: its environment, its task, and how it ends."""

import contextlib
import faulthandler
import os
import signal
import sys
from pathlib import Path

from recipe_worker import late, reporter
from recipe_worker.errors import UserError
from recipe_worker.job import Job, current_job
from recipe_worker.tasks import run_task

STOPPED_EXIT_CODE = 75
_WORKER_DIR = str(Path(__file__).parent.parent)


def main(arguments: list[str]) -> int:
    attempt_dir = Path(os.path.abspath(arguments[0])) if len(arguments) == 1 else None
    if attempt_dir is None or not attempt_dir.name.isdigit():
        print("usage: python -m recipe_worker RUN_DIR/attempts/N", file=sys.stderr)
        return 2
    os.environ.update(RECIPE_RUN_DIR=str(attempt_dir.parent.parent), RECIPE_ATTEMPT=attempt_dir.name)
    job = current_job()
    assert job
    faulthandler.enable()
    faulthandler.register(signal.SIGURG, all_threads=True)
    pid = os.getpid()
    try:
        _apply_environment(job)
        try:
            run_task(job)
        except SystemExit as exit:
            if isinstance(exit.code, str):
                raise UserError(exit.code) from None
            if exit.code:
                raise
        # A child that the program forked may come back this way too.
        return STOPPED_EXIT_CODE if os.getpid() == pid and reporter.finish() else 0
    except Exception as error:
        _report_failure(job, error)
        return 1


def _apply_environment(job: Job) -> None:
    """Starts Python again under `launcher.env`, since it and the dynamic linker read their variables only once."""
    launcher = job.sealed["launcher"]
    if launcher.get("mode", "rank") != "rank" and "SLURM_JOB_NAME" in os.environ:
        # Under any other name, Lightning takes it that Slurm has started every rank, and starts none itself.
        os.environ["SLURM_JOB_NAME"] = "interactive"
    if not launcher.get("env") or os.environ.get("RECIPE_ENV_APPLIED") == str(job.attempt_dir):
        return
    for name, value in late.fill_all(launcher["env"], job.resolvers, "launcher.env", null="").items():
        os.environ[name] = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if "PYTHONPATH" in launcher["env"]:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ["PYTHONPATH"], _WORKER_DIR]))
    os.environ["RECIPE_ENV_APPLIED"] = str(job.attempt_dir)
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _report_failure(job: Job, error: Exception) -> None:
    import traceback

    if isinstance(error, UserError):
        message, details = str(error), ""
    else:
        message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        frames = error.__traceback__
        while frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__") in _OUR_FRAMES:
            frames = frames.tb_next
        details = "".join(traceback.format_exception(type(error), error, frames))
    # On a full disk either of the two may fail, and the other must still be tried.
    with contextlib.suppress(UserError):
        job.report("error", rank=job.rank, message=message, traceback=details)
    with contextlib.suppress(OSError):
        print(job.redact(details or f"error: {message}\n"), end="", file=sys.stderr, flush=True)


_OUR_FRAMES = (__name__, "runpy", "recipe_worker.tasks", "recipe_worker.tasks.function", "recipe_worker.tasks.program")
