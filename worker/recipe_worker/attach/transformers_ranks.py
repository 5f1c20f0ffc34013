"""Keeps Transformers from taking a run of one rank for a distributed one, and wrapping its model in DDP."""

import functools
import os
from typing import Any

from recipe_worker.job import process_group


def patch(module: Any) -> None:
    set_up = module.TrainingArguments.__post_init__

    @functools.wraps(set_up)
    def set_up_alone(arguments: Any) -> None:
        is_alone = os.environ.get("WORLD_SIZE") == "1" and process_group() is None
        # Accelerate goes by this variable, once. The program may still want to read it.
        local_rank = os.environ.pop("LOCAL_RANK", None) if is_alone else None
        try:
            set_up(arguments)
        finally:
            if local_rank is not None:
                os.environ["LOCAL_RANK"] = local_rank

    module.TrainingArguments.__post_init__ = set_up_alone
