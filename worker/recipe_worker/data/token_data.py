import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Literal

import numpy as np

from recipe_worker import UserError
from recipe_worker.user_cache import user_cache

from .cache import TokenCache
from .chat import ChatEncoder
from .encoding import Encoder
from .files import files_of
from .megatron import read_shard
from .source import Source
from .streams import Blend, Stream
from .text import TextEncoder, warn_of_missing_bos
from .tokenizer import load_tokenizer

Split = Literal["train", "validation"]
Log = Callable[[str], object]


@dataclass(kw_only=True)
class TokenData:
    """Samples of seq_length + 1 tokens, cut from the files laid end to end and shuffled anew in each epoch."""

    paths: Sequence[str]
    seq_length: int
    weights: Sequence[float] | None = None
    validation_paths: Sequence[str] | None = None
    micro_batch_size: int = 1
    global_batch_size: int = 1
    tokenizer: str = "bytes"
    add_bos: bool = False
    format: Literal["text", "chat"] = "text"
    json_key: str = "text"
    seed: int = 1234
    index_mapping_dir: str | None = None
    split: str | Sequence[float] = (95, 5)

    def prepare(self, vocab_size: int, train_samples: int, log: Log, validation_samples: int = 0) -> None:
        """Checks and maps the files, tokenizing those that the cache lacks. Ranks and nodes may race here."""
        self._vocab_size = vocab_size
        # Packed conversations are stored as whole samples, while neighbouring samples of text share a token.
        self._unit, self._stride = (self.seq_length + 1,) * 2 if self.format == "chat" else (1, self.seq_length)
        entries = self._read_entries([*self.paths, *(self.validation_paths or [])], log)
        training, held_out = entries[: len(self.paths)], entries[len(self.paths) :]
        digests = (source.digest for entry in training for source in entry)
        self.fingerprint = hashlib.sha256(" ".join(digests).encode()).hexdigest()
        _warn_of_copies(training, held_out, log)

        if held_out:
            self._blends = {
                "train": self._blend("train", training, self.weights, 0, 1),
                "validation": self._blend("validation", held_out, None, 0, 1),
            }
        else:
            parts = [Fraction(part) for part in (self.split.split(",") if isinstance(self.split, str) else self.split)]
            train_end, validation_end = parts[0] / sum(parts), sum(parts[:2]) / Fraction(sum(parts))
            self._blends = {
                "train": self._blend("train", training, self.weights, 0, train_end),
                "validation": self._blend("validation", training, self.weights, train_end, validation_end),
            }
        self._describe(train_samples, validation_samples, log)

    def samples(self, split: Split, first: int, count: int) -> np.ndarray:
        """Samples `first` onwards, a row each. Sample i depends only on the data, the seed and i.

        The tokens of conversations carry marks, which `chat.unpack` takes off.
        """
        blend = self._filled(split)
        rows = np.empty((count, self.seq_length + 1), np.int64)
        for index, row in enumerate(rows, first):
            stream, sample = blend.locate(index)
            stream.read(sample, row, None if self.format == "chat" else self._vocab_size)
        return rows

    def _blend(
        self,
        split: Split,
        entries: list[list[Source]],
        weights: Sequence[float] | None,
        start: Fraction | int,
        end: Fraction | int,
    ) -> Blend:
        def stream(sources: list[Source], key: str) -> Stream:
            parts = [_part(source, start, end, self._unit) for source in sources]
            return Stream(parts, self.seq_length, self._stride, key)

        if weights is None:
            return Blend([stream([source for entry in entries for source in entry], f"{self.seed} {split}")], [1])
        return Blend([stream(entry, f"{self.seed} {split} {index}") for index, entry in enumerate(entries)], weights)

    def _filled(self, split: Split) -> Blend:
        for stream in self._blends[split].streams:
            if stream.length == 0:
                raise UserError(
                    f"data.split={self.split} leaves no {split} tokens in {stream.sources[0].path}. "
                    "Add data, change data.split, or set data.validation_paths."
                )
        return self._blends[split]

    def _describe(self, train_samples: int, validation_samples: int, log: Log) -> None:
        training = self._filled("train")
        for name, stream, share in zip(self.paths, training.streams, training.shares, strict=False):
            tokens = stream.length
            epochs = float(share) * train_samples * self._stride / min(tokens, stream.samples_per_epoch * self._stride)
            subject, of_it = (name, " of it") if self.weights else ("The data", "")
            log(f"{subject} has {tokens:,} training tokens, so this run is {_rounded(epochs)} epochs{of_it}.")
            if tokens <= self.seq_length:
                log(f"A sample takes {self.seq_length + 1:,} tokens, so the training tokens repeat within each one.")
        if not validation_samples:
            return
        validation = self._filled("validation")
        for stream, share in zip(validation.streams, validation.shares, strict=True):
            held, read = stream.length, (math.ceil(share * validation_samples) - 1) * self._stride + self.seq_length + 1
            if held < read:
                log(
                    f"A validation reads {read:,} tokens and the data has {held:,} for it, so they repeat"
                    f"{' within each sample' if held <= self.seq_length else ''}. "
                    f"Add data{'' if self.validation_paths else ', or change data.split'}."
                )

    def _read_entries(self, entries: list[str], log: Log) -> list[list[Source]]:
        files = [files_of(entry, log) for entry in entries]
        has_text = any(file.suffix != ".bin" for entry in files for file in entry)
        tokenizer = load_tokenizer(self.tokenizer)
        self.tokenizer_digest = tokenizer.digest
        if tokenizer.vocab_size > self._vocab_size and (self.tokenizer != "bytes" or has_text):
            raise UserError(
                f"The tokenizer {self.tokenizer} has {tokenizer.vocab_size} tokens, and model.vocab_size is "
                f"{self._vocab_size}. Set model.vocab_size={tokenizer.vocab_size} or more."
            )
        encoder: Encoder
        if self.format == "chat":
            encoder = ChatEncoder(tokenizer, self.json_key, self.seq_length + 1)
            encoder.require_records([file for entry in files for file in entry])
        else:
            encoder = TextEncoder(tokenizer, self.json_key, self.add_bos)
            if has_text and not self.add_bos:
                warn_of_missing_bos(tokenizer, "data.add_bos", log)
        folder = Path(self.index_mapping_dir).expanduser() if self.index_mapping_dir else user_cache() / "data"
        cache = TokenCache(folder, encoder, log)

        def read(file: Path) -> Source:
            return read_shard(file.with_suffix(""), self._vocab_size) if file.suffix == ".bin" else cache.source(file)

        try:
            return [[read(file) for file in entry] for entry in files]
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _warn_of_copies(training: list[list[Source]], held_out: list[list[Source]], log: Log) -> None:
    """A folder or a pattern may take in more than was meant. A path that is listed twice was meant."""
    trained = {source.digest: source for entry in training for source in entry}
    for source in (source for entry in held_out for source in entry if source.digest in trained):
        log(f"The validation file {source.path} is trained on too, as {trained[source.digest].path}.")
    for entry in training:
        firsts = {source.digest: source for source in reversed(entry)}
        if copy := next((source for source in entry if firsts[source.digest] is not source), None):
            log(f"{copy.path} holds the same data as {firsts[copy.digest].path}, and both are trained on.")


def _part(source: Source, start: Fraction | int, end: Fraction | int, unit: int) -> Source:
    first, last = (math.floor(len(source.tokens) // unit * share) * unit for share in (start, end))
    return replace(source, tokens=np.asarray(source.tokens[first:last]))


def _rounded(epochs: float) -> str:
    return f"{epochs:,.1f}" if epochs >= 1 else f"{epochs:.2g}"
