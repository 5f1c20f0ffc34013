"""Turning a file into tokens a piece at a time, on all the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from recipe_worker import UserError

T = TypeVar("T")
# Gives the tokens of about PIECE_CHARACTERS of a file. A piece that is not called costs only its reading.
Piece = Callable[[], np.ndarray]
PIECE_CHARACTERS = 1 << 20
# Each thread holds a piece, for which a tokenizer may need over 100 MB.
_MOST_THREADS = 16


class Encoder(Protocol):
    dtype: np.dtype

    def settings(self, path: Path) -> list[object]:
        """All that decides a file's tokens, apart from its content."""

    def pieces(self, path: Path) -> Iterator[Piece]:
        """The same file is always cut into the same pieces."""

    def take_remarks(self) -> list[str]:
        """What the user should know of the pieces that were tokenized since the last call."""


def encoded(pieces: Iterable[Piece]) -> Iterator[np.ndarray]:
    """Each piece's tokens, in order. Tokenizers let go of Python's lock, so the file is read meanwhile."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(cores, _MOST_THREADS)
    pending: deque[Future[np.ndarray]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for piece in pieces:
            pending.append(threads.submit(piece))
            if len(pending) > count:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def at_least_one(path: Path, pieces: Iterator[Piece]) -> Iterator[Piece]:
    if (first := next(pieces, None)) is None:
        raise UserError(f"{path} is empty. Remove it from the data.")
    yield first
    yield from pieces


def grouped(items: Iterable[T], characters: Callable[[T], int]) -> Iterator[list[T]]:
    group, size = [], 0
    for item in items:
        group.append(item)
        size += characters(item)
        if size >= PIECE_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group


def well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no tokenizer takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()
