"""Tasks that are whole programs: a Python script or module, or any command."""

import os
import runpy
import signal
import sys
from typing import Any

from recipe_worker import search_path
from recipe_worker.errors import UserError
from recipe_worker.job import Job
from recipe_worker.tasks.arguments import as_flags, as_overrides, fill_arguments, refuse_secrets
from recipe_worker.tasks.config_file import write_config
from recipe_worker.tasks.executable import become


def run_script(job: Job, task: dict[str, Any]) -> None:
    arguments = fill_arguments(job, task["args"], "task.args")
    if task["config"] in ("flags", "overrides"):
        refuse_secrets(job.sealed["config"])
        config = job.plan["config"]
        arguments += as_flags(config, task.get("switches", [])) if task["config"] == "flags" else as_overrides(config)
    elif task["config"] == "file":
        os.environ["RECIPE_CONFIG"] = write_config(job)
        arguments += filter(None, [task.get("config_flag"), os.environ["RECIPE_CONFIG"]])
    run_as_main(job, task, arguments)


def run_as_main(job: Job, task: dict[str, Any], arguments: list[str]) -> None:
    """Runs the program as `python` would, but in this process, so that its exception becomes an event."""
    if task.get("module"):
        _enter_working_folder(job, task)
        search_path.put_first(os.getcwd())
        sys.argv = ["-m", *arguments]
        runpy.run_module(task["module"], run_name="__main__", alter_sys=True)
        return
    script = os.path.abspath(fill_arguments(job, [task["script"]], "task.script")[0])
    if not os.path.exists(script):
        raise UserError(f"task: there is no script {script}. Give its path from the project's folder")
    sys.argv = [script, *arguments]
    search_path.put_first(os.path.dirname(os.path.realpath(script)))
    _enter_working_folder(job, task)
    runpy.run_path(script, run_name="__main__")


def run_command(job: Job, task: dict[str, Any]) -> None:
    """Becomes the command, so that its signals and its exit code are its own."""
    argv = fill_arguments(job, task["argv"], "task.argv")
    os.environ["RECIPE_CONFIG"] = write_config(job)
    _enter_working_folder(job, task)
    # Python ignores these two, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    become(argv)


def _enter_working_folder(job: Job, task: dict[str, Any]) -> None:
    if task.get("cwd"):
        (folder,) = fill_arguments(job, [task["cwd"]], "task.cwd")
        try:
            os.chdir(folder)
        except OSError as error:
            raise UserError(f"task: cannot work in {os.path.abspath(folder)}: {error.strerror}") from error
        os.environ["PWD"] = os.getcwd()
