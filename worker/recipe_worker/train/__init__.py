"""The trainer behind `trainingRecipe`: a Llama or Qwen decoder, in any parallel layout.

Importing PyTorch takes seconds, in which a stop signal would kill the process. So it waits until `main` listens.
"""

from typing import Any

from recipe_worker.reporter import Reporter
from recipe_worker.user_cache import keep_compiled_code


def main(config: dict[str, Any]) -> None:
    reporter = Reporter()
    if config["trainer"]["compile"]:
        keep_compiled_code()
    from recipe_worker.train.loop import run_attempt

    run_attempt(config, reporter)


def __getattr__(name: str) -> Any:
    """Plans name the model as `recipe_worker.train.Decoder`."""
    if name != "Decoder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from recipe_worker.train.model import Decoder

    return Decoder
