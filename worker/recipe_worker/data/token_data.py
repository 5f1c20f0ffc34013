import hashlib
import math
import os
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import Literal

import numpy as np

from recipe_worker import UserError

from .megatron import read_shard
from .shuffle import shuffled
from .source import Source, check_vocabulary
from .text import read_text
from .tokenizer import load_tokenizer

Split = Literal["train", "validation"]


@dataclass(kw_only=True)
class TokenData:
    """Samples of seq_length + 1 tokens, cut from the files laid end to end and shuffled anew in each epoch."""

    paths: Sequence[str]
    seq_length: int
    micro_batch_size: int = 1
    global_batch_size: int = 1
    tokenizer: str = "bytes"
    json_key: str = "text"
    seed: int = 1234
    index_mapping_dir: str | None = None
    split: str | Sequence[float] = (95, 5)

    def prepare(
        self, vocab_size: int, train_samples: int, log: Callable[[str], object], validation_samples: int = 0
    ) -> None:
        """Checks and maps the files, tokenizing those that the cache lacks. Ranks and nodes may race here."""
        sources = self._read_sources(vocab_size, log)
        self.fingerprint = hashlib.sha256(" ".join(source.digest for source in sources).encode()).hexdigest()
        self._vocab_size = vocab_size

        weights = [
            Fraction(weight) for weight in (self.split.split(",") if isinstance(self.split, str) else self.split)
        ]
        train_end, validation_end = weights[0] / sum(weights), sum(weights[:2]) / Fraction(sum(weights))
        self._streams = {
            "train": _Stream([_part(source, Fraction(0), train_end) for source in sources]),
            "validation": _Stream([_part(source, train_end, validation_end) for source in sources]),
        }
        tokens = self._stream("train").length
        epochs = train_samples * self.seq_length / min(tokens, self._samples_per_epoch(tokens) * self.seq_length)
        log(f"The data has {tokens:,} training tokens, so this run is {_rounded(epochs)} epochs.")
        if tokens <= self.seq_length:
            log(f"A sample takes {self.seq_length + 1:,} tokens, so the training tokens repeat within each one.")
        if validation_samples:
            held, read = self._stream("validation").length, validation_samples * self.seq_length + 1
            if held < read:
                log(
                    f"A validation reads {read:,} tokens and the data has {held:,} for it, so they repeat"
                    f"{' within each sample' if held <= self.seq_length else ''}. Add data, or change data.split."
                )

    def samples(self, split: Split, first: int, count: int) -> np.ndarray:
        """Samples `first` onwards, a row each. Sample i depends only on the data, the seed and i."""
        stream = self._stream(split)
        size = self._samples_per_epoch(stream.length)
        rows = np.empty((count, self.seq_length + 1), np.int64)
        for index, row in enumerate(rows, first):
            epoch, position = divmod(index, size)
            start = shuffled(position, size, f"{self.seed} {split} {epoch}") * self.seq_length
            stream.read(start, row, self._vocab_size)
        return rows

    def _samples_per_epoch(self, tokens: int) -> int:
        return max(1, (tokens - 1) // self.seq_length)

    def _stream(self, split: Split) -> "_Stream":
        if self._streams[split].length == 0:
            raise UserError(f"data.split={self.split} leaves no {split} tokens in {', '.join(self.paths)}.")
        return self._streams[split]

    def _read_sources(self, vocab_size: int, log: Callable[[str], object]) -> list[Source]:
        paths = [Path(path).expanduser() for path in self.paths]
        prefixes = [_shard_prefix(path) for path in paths]
        for path, prefix in zip(paths, prefixes, strict=True):
            if prefix is None and path.is_dir():
                raise UserError(f"{path}, named by data.paths, is a folder. List its files one by one.")
        tokenizer = load_tokenizer(self.tokenizer)
        if tokenizer.vocab_size > vocab_size and (self.tokenizer != "bytes" or None in prefixes):
            raise UserError(
                f"The tokenizer {self.tokenizer} has {tokenizer.vocab_size} tokens, and model.vocab_size is "
                f"{vocab_size}. Set model.vocab_size={tokenizer.vocab_size} or more."
            )
        try:
            return [
                read_shard(prefix, vocab_size)
                if prefix
                else read_text(path, tokenizer, self.json_key, self._cache(), log)
                for path, prefix in zip(paths, prefixes, strict=True)
            ]
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}, named by data.paths: {error.strerror}.") from error

    def _cache(self) -> Path:
        if self.index_mapping_dir:
            return Path(self.index_mapping_dir).expanduser()
        user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return Path(os.environ.get("RECIPE_CACHE") or user_cache / "recipe") / "data"


class _Stream:
    """Sources laid end to end. One that is shorter than a sample goes round."""

    def __init__(self, sources: list[Source]) -> None:
        self.sources = sources
        self.starts = [0, *accumulate(len(source.tokens) for source in sources)]
        self.length = self.starts[-1]

    def read(self, start: int, into: np.ndarray, vocab_size: int) -> None:
        filled = 0
        while filled < len(into):
            position = (start + filled) % self.length
            index = bisect_right(self.starts, position) - 1
            source = self.sources[index]
            piece = source.tokens[position - self.starts[index] :][: len(into) - filled]
            check_vocabulary(source.path, piece, vocab_size)
            into[filled : filled + len(piece)] = piece
            filled += len(piece)


def _shard_prefix(path: Path) -> Path | None:
    if path.suffix in (".bin", ".idx"):
        return path.with_suffix("")
    is_shard = not path.is_file() and any(Path(f"{path}{suffix}").exists() for suffix in (".bin", ".idx"))
    return path if is_shard else None


def _part(source: Source, start: Fraction, end: Fraction) -> Source:
    size = len(source.tokens)
    return replace(source, tokens=np.asarray(source.tokens[math.floor(size * start) : math.floor(size * end)]))


def _rounded(epochs: float) -> str:
    return f"{epochs:,.1f}" if epochs >= 1 else f"{epochs:.2g}"
