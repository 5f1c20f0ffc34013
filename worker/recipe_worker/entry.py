"""The life of a worker process: its environment, its task, and how it ends."""

import contextlib
import faulthandler
import os
import signal
import sys
import traceback
from pathlib import Path
from types import TracebackType

from recipe_worker import installed, late, reporter
from recipe_worker.attach import fits
from recipe_worker.errors import UserError
from recipe_worker.job import Job, current_job
from recipe_worker.meeting import find_other_ranks
from recipe_worker.saved import set_aside_superseded
from recipe_worker.startup import log_use_of_project, patch_on_import, protect_data_loaders
from recipe_worker.stopping import STOPPED_EXIT_CODE, note_own_handler
from recipe_worker.tasks import run_task
from recipe_worker.tasks.arguments import as_word
from recipe_worker.trackers import point_loggers_at_trackers
from recipe_worker.upstream import run_record

# Modules whose frames, at the top of a traceback, tell the user nothing.
_PLUMBING = (__name__, "runpy", "recipe_worker.tasks", "recipe_worker.instantiation")
_WORKER_DIR = str(Path(__file__).parent.parent)


def main(arguments: list[str]) -> int:
    attempt_dir = Path(os.path.abspath(arguments[0])) if len(arguments) == 1 else None
    if attempt_dir is None or not attempt_dir.name.isdigit():
        print("usage: python recipe_worker/__main__.py RUN_DIR/attempts/N", file=sys.stderr)
        return 2
    os.environ.update(RECIPE_RUN_DIR=str(attempt_dir.parent.parent), RECIPE_ATTEMPT=attempt_dir.name)
    job = current_job()
    assert job
    faulthandler.enable()
    faulthandler.register(signal.SIGURG, all_threads=True)
    pid = os.getpid()
    try:
        job.exit_if_replaced()
        if job.rank == 0:
            installed.record(str(attempt_dir / "packages.json"))
        _apply_environment(job)
        installed.activate_environment()
        find_other_ranks(attempt_dir)
        protect_data_loaders()
        record = run_record(job.run_dir)
        point_loggers_at_trackers(record)
        patch_on_import(job.sealed["task"] or {})
        if job.sealed["launcher"].get("mode", "rank") != "rank":
            _let_program_start_workers()
        set_aside_superseded(job.run_dir, job.attempt, job.notice)
        log_use_of_project(attempt_dir, record)
        try:
            run_task(job)
        except SystemExit as exit:
            if not isinstance(exit.code, int | None):
                raise UserError(str(exit.code)) from None
            if exit.code:
                raise
        note_own_handler(attempt_dir)
        if os.getpid() != pid:  # A child that the program forked may come back this way too.
            return 0
        if reporter.finish(job):
            return STOPPED_EXIT_CODE
        fits.conclude(job)
        return 0
    except Exception as error:
        if getattr(error, "exit_code", None) == STOPPED_EXIT_CODE:  # From a rank under torch.multiprocessing.
            return STOPPED_EXIT_CODE
        _report_failure(job, error)
        return 1


def _apply_environment(job: Job) -> None:
    """Starts Python again under `launcher.env`, since it and the dynamic linker read their variables only once."""
    launcher = job.sealed["launcher"]
    if not launcher.get("env") or os.environ.get("RECIPE_ENV_APPLIED") == str(job.attempt_dir):
        return
    for name, value in late.fill_all(launcher["env"], job.resolvers, "launcher.env", null="").items():
        os.environ[name] = as_word(value)
    if "PYTHONPATH" in launcher["env"]:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ["PYTHONPATH"], _WORKER_DIR]))
    os.environ["RECIPE_ENV_APPLIED"] = str(job.attempt_dir)
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _let_program_start_workers() -> None:
    """Lightning starts no workers where these variables suggest that torchrun or srun has started them all."""
    os.environ.pop("TORCHELASTIC_RUN_ID", None)
    if "SLURM_JOB_NAME" in os.environ:
        os.environ["SLURM_JOB_NAME"] = "interactive"


def _report_failure(job: Job, error: Exception) -> None:
    if isinstance(error, UserError):
        message, details = str(error), ""
    else:
        message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        details = "".join(traceback.format_exception(type(error), error, _own_frames(error.__traceback__)))
    # On a full disk either of the two may fail, and the other must still be tried.
    with contextlib.suppress(UserError):
        job.report("error", rank=job.rank, message=message, traceback=details)
    with contextlib.suppress(OSError):
        print(job.redact(details or f"error: {message}\n"), end="", file=sys.stderr, flush=True)


def _own_frames(frames: TracebackType | None) -> TracebackType | None:
    """A traceback from where the program's code begins, past ours and past Hydra's way in."""
    start = frames
    while frames and frames.tb_next:
        module, function = frames.tb_frame.f_globals.get("__name__", ""), frames.tb_frame.f_code.co_name
        if (frames is start and module.startswith(_PLUMBING)) or (module, function) == ("hydra.core.utils", "run_job"):
            start = frames.tb_next
        frames = frames.tb_next
    return start
