import os
import sys
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from recipe_worker import search_path
from recipe_worker.errors import UserError
from recipe_worker.instantiation import instantiate, locate
from recipe_worker.job import Job

_ONE_ARGUMENT = "one argument, the config, unless pythonFunction is given { kwargs: true }"


def run_function(job: Job, task: dict[str, Any]) -> None:
    """Calls the function with the config, and records what it returns."""
    config = job.plan["config"]
    if task["target"].startswith("recipe_worker."):  # Our trainer needs the project at most for a `data._target_`.
        sys.path.append(os.getcwd())
    else:
        search_path.put_first(os.getcwd())
    function = locate(task["target"], "task")
    if task.get("kwargs") and "_target_" in config:
        raise UserError("task: with kwargs, the config holds arguments, so it cannot have a _target_ at its top level")
    if task.get("instantiate", True):
        config = instantiate(config)
    try:
        result = function(**config) if task.get("kwargs") else function(config)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        wanted = "the config's top-level keys as keyword arguments" if task.get("kwargs") else _ONE_ARGUMENT
        raise UserError(f"task: {task['target']} must take {wanted}: TypeError: {error}") from None
    if isinstance(result, GeneratorType | AsyncGeneratorType):
        raise UserError(f"task: {task['target']} gave a generator, which nothing runs. Loop over it in a function.")
    if isinstance(result, CoroutineType):
        import asyncio

        result = asyncio.run(result)
    if result is not None:
        job.report("result", value=result)
