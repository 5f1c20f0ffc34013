"""The kinds of task that a plan can name."""

from recipe_worker.errors import UserError
from recipe_worker.job import Job
from recipe_worker.tasks.function import run_function
from recipe_worker.tasks.hydra import run_hydra
from recipe_worker.tasks.program import run_command, run_script

_RUNNERS = {"python_function": run_function, "python_script": run_script, "command": run_command, "hydra": run_hydra}


def run_task(job: Job) -> None:
    task = job.sealed["task"]
    if task is None:
        raise UserError("this plan has no task to run")
    _RUNNERS[task["kind"]](job, task)
