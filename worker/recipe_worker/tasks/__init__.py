"""The kinds of task that a plan can name."""

from recipe_worker.errors import UserError
from recipe_worker.job import Job
from recipe_worker.tasks.function import run_function


def run_task(job: Job) -> None:
    task = job.sealed["task"]
    if task is None:
        raise UserError("this plan has no task to run")
    run_function(job, task)
