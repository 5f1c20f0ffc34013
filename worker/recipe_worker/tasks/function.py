import os
import sys
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from recipe_worker import search_path
from recipe_worker.errors import UserError
from recipe_worker.instantiation import instantiate, locate
from recipe_worker.job import Job


def run_function(job: Job, task: dict[str, Any]) -> None:
    """Calls the function with the config, and records what it returns."""
    config = job.plan["config"]
    if task["target"].startswith("recipe_worker."):  # Our trainer needs the project at most for a `data._target_`.
        sys.path.append(os.getcwd())
    else:
        search_path.put_first(os.getcwd())
    function = locate(task["target"], "task")
    if task.get("instantiate", True):
        config = instantiate(config)
    try:
        result = function(config)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        raise UserError(f"task: {task['target']} must take one argument, the config: TypeError: {error}") from None
    if isinstance(result, GeneratorType | AsyncGeneratorType):
        raise UserError(f"task: {task['target']} gave a generator, which nothing runs. Loop over it in a function.")
    if isinstance(result, CoroutineType):
        import asyncio

        result = asyncio.run(result)
    if result is not None:
        job.report("result", value=result)
