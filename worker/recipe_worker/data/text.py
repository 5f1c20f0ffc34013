"""Documents as tokens, laid end to end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from .documents import field_of, has_records, open_text, records_of
from .encoding import PIECE_CHARACTERS, Piece, at_least_one, grouped, well_formed
from .tokenizer import Tokenizer

Tokens = Sequence[int] | np.ndarray
# A tokenizer needs about 120 bytes for each character that it is given, so a longer line is cut.
LONG_LINE = 1 << 18
_CONTEXT = 1024
_CUTS_TRIED = 256


class TextEncoder:
    def __init__(self, tokenizer: Tokenizer, json_key: str, add_bos: bool) -> None:
        self._tokenizer, self._key = tokenizer, json_key
        self.dtype = np.min_scalar_type(tokenizer.vocab_size - 1)
        start, end = tokenizer.start_of_document if add_bos else None, tokenizer.end_of_document
        self._start, self._end = ([] if token is None else [token] for token in (start, end))

    def settings(self, path: Path) -> list[object]:
        # Checkpoints hold a digest of this list, so it stays as it is for the settings of earlier releases.
        key = self._key if has_records(path) else None
        return [self._tokenizer.digest, self._tokenizer.end_of_document, key, *self._start]

    def pieces(self, path: Path) -> Iterator[Piece]:
        if has_records(path):
            texts = (field_of(record, self._key, str, "text") for record in records_of(path, [self._key]))
            return at_least_one(path, (partial(self._documents, group) for group in grouped(filter(None, texts), len)))
        return chain(at_least_one(path, self._one_document(path)), [partial(self._joined, [self._end])])

    def take_remarks(self) -> list[str]:
        return []

    def _one_document(self, path: Path) -> Iterator[Piece]:
        with open_text(path) as file:
            for index, (context, text) in enumerate(self._passages(file)):
                yield partial(self._passage, context, text, [] if index else self._start)

    def _documents(self, texts: list[str]) -> np.ndarray:
        texts = [well_formed(text) for text in texts]
        short = iter(self._tokenizer.encode([text for text in texts if len(text) <= LONG_LINE]))
        documents = (next(short) if len(text) <= LONG_LINE else self._long_document(text) for text in texts)
        return self._joined(part for tokens in documents for part in (self._start, tokens, self._end))

    def _long_document(self, text: str) -> np.ndarray:
        blocks = (text[start : start + LONG_LINE] for start in range(0, len(text), LONG_LINE))
        return self._joined(self._passage(*passage, []) for passage in self._cut(next(blocks), blocks))

    def _passages(self, file: TextIO) -> Iterator[tuple[str, str]]:
        """Pieces end where a line does. That can change the tokens there, so resumed runs rely on these very places."""
        while text := file.read(PIECE_CHARACTERS):
            yield from self._cut(text, _rest_of_line(file))

    def _cut(self, text: str, blocks: Iterator[str]) -> Iterator[tuple[str, str]]:
        """`text` and the blocks that go on from it, as passages that each come with the end of the one before."""
        context = ""
        for block in blocks:
            if len(block) == LONG_LINE:
                cut = self._boundary(block)
                yield context, text + block[:cut]
                context, text, block = block[:cut], "", block[cut:]
            text += block
        yield context, text

    def _boundary(self, block: str) -> int:
        """A place near the start at which the text that follows does not change the tokens that come before."""
        (whole,) = self._tokenizer.encode([block[: 2 * _CONTEXT]])
        for cut in range(_CONTEXT, _CONTEXT + _CUTS_TRIED):
            (before,) = self._tokenizer.encode([block[:cut]])
            if np.array_equal(before, whole[: len(before)]):
                return cut
        return _CONTEXT

    def _passage(self, context: str, text: str, start: Tokens) -> np.ndarray:
        """The context keeps a tokenizer from taking the passage for the start of a text. Its tokens are dropped."""
        known, tokens = self._tokenizer.encode([context, context + text])
        return self._joined([start, tokens[len(known) :]])

    def _joined(self, parts: Iterable[Tokens]) -> np.ndarray:
        return np.concatenate([np.asarray(part, self.dtype) for part in parts])


def warn_of_missing_bos(tokenizer: Tokenizer, key: str, log: Callable[[str], object]) -> None:
    if tokenizer.start_of_document is not None:
        log(
            f"The tokenizer starts each text with the BOS token {tokenizer.decode([tokenizer.start_of_document])}, "
            f"and this run leaves it out. Set {key}=true to train on text as the model will later see it."
        )


def _rest_of_line(file: TextIO) -> Iterator[str]:
    while block := file.readline(LONG_LINE):
        yield block
        if block.endswith("\n"):
            return
