from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recipe_worker import UserError


@dataclass(frozen=True)
class Source:
    """The tokens of one file, or a part of them."""

    path: Path
    tokens: np.ndarray
    digest: str


def check_vocabulary(path: Path, tokens: np.ndarray, vocab_size: int) -> None:
    outside = tokens[(tokens < 0) | (tokens >= vocab_size)]
    if outside.size:
        raise UserError(
            f"{path} holds token {outside.max()}, which is outside the model's vocabulary of {vocab_size}. "
            "Set model.vocab_size to that of the tokenizer that made the file."
        )
