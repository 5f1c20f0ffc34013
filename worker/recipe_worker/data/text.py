"""Text and JSON Lines, tokenized once into a cache that is keyed by content."""

import fcntl
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import numpy as np

from recipe_worker import UserError
from recipe_worker.checksum import file_checksum

from .source import Source
from .tokenizer import Tokenizer

JSON_LINES = (".jsonl", ".ndjson", ".json")
BATCH_CHARACTERS = 1 << 20


def read_text(path: Path, tokenizer: Tokenizer, json_key: str, cache: Path, log: Callable[[str], object]) -> Source:
    key = json_key if path.suffix.lower() in JSON_LINES else None
    dtype = np.min_scalar_type(tokenizer.vocab_size - 1)
    digest = hashlib.sha256(json.dumps([tokenizer.digest, tokenizer.end_of_document, key]).encode())
    # The decoded text is hashed, so that a file saved again with a BOM or CRLF is still the same data.
    try:
        with path.open(encoding="utf-8-sig") as file:
            while block := file.read(BATCH_CHARACTERS):
                digest.update(block.encode())
    except UnicodeDecodeError as error:
        raise _not_text(path, error) from error

    def tokenize() -> Iterator[np.ndarray]:
        log(f"Tokenizing {path} with {tokenizer.name} into {cache}.")
        for tokens in tokens_of(path, tokenizer, json_key):
            yield np.asarray(tokens, dtype)

    try:
        cached = _write_once(cache, digest.hexdigest(), tokenize(), log)
    except OSError as error:
        raise UserError(
            f"Cannot keep the tokens of {path} in {cache}: {error.strerror}. "
            "Set data.index_mapping_dir to another folder."
        ) from error
    return Source(path, np.memmap(cached, dtype, mode="r"), digest.hexdigest())


def tokens_of(path: Path, tokenizer: Tokenizer, json_key: str) -> Iterator[np.ndarray]:
    """A file's tokens, in pieces."""
    is_json = path.suffix.lower() in JSON_LINES
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from _json_tokens(file, tokenizer, json_key) if is_json else _plain_tokens(file, tokenizer)
    except UnicodeDecodeError as error:
        raise _not_text(path, error) from error


def _not_text(path: Path, error: UnicodeDecodeError) -> UserError:
    return UserError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8, uncompressed.")


def _plain_tokens(file: TextIO, tokenizer: Tokenizer) -> Iterator[np.ndarray]:
    """A text file is one document."""
    if not (lines := file.readlines(BATCH_CHARACTERS)):
        raise UserError(f"{file.name} is empty.")
    while lines:
        yield np.asarray(tokenizer.encode(["".join(lines)])[0])
        lines = file.readlines(BATCH_CHARACTERS)
    yield _ending(tokenizer)


def _json_tokens(file: TextIO, tokenizer: Tokenizer, key: str) -> Iterator[np.ndarray]:
    ending, first_line, empty = _ending(tokenizer), 1, True
    while lines := file.readlines(BATCH_CHARACTERS):
        numbered = ((f"{file.name}:{number}", line) for number, line in enumerate(lines, first_line) if line.strip())
        documents = [text for place, line in numbered if (text := _document(place, line, key))]
        for tokens in tokenizer.encode(documents):
            yield np.asarray(tokens)
            yield ending
        first_line += len(lines)
        empty = empty and not documents
    if empty:
        raise UserError(f"{file.name} is empty.")


def _ending(tokenizer: Tokenizer) -> np.ndarray:
    return np.array([] if tokenizer.end_of_document is None else [tokenizer.end_of_document])


def _document(place: str, line: str, key: str) -> str:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise UserError(f"{place} is not JSON ({error.msg}). Each line must be one whole object.") from error
    text = record.get(key) if isinstance(record, dict) else None
    if not isinstance(text, str):
        fields = ", ".join(record) if isinstance(record, dict) and record else "none"
        raise UserError(f'{place} has no text under "{key}". Set data.json_key to the right field; it has: {fields}.')
    # JSON can spell half of a surrogate pair, which no tokenizer takes.
    return text.encode(errors="replace").decode()


def _write_once(cache: Path, digest: str, pieces: Iterator[np.ndarray], log: Callable[[str], object]) -> Path:
    """The cache's file for this digest. Its name ends in its size and checksum, so that a damaged one is made again."""
    damaged: set[tuple[Path, int]] = set()

    def name_of(file: Path) -> str:
        return f"{digest}-{file.stat().st_size}-{file_checksum(file)}.tokens"

    def find() -> Path | None:
        # Earlier versions wrote no checksum. Their files cannot be vouched for, and their runs may still read them.
        for file in cache.glob(f"{digest}-*-*.tokens"):
            # A rank that made it again meanwhile gave it the same name, but not the same inode.
            if (identity := (file, file.stat().st_ino)) not in damaged and file.name == name_of(file):
                return file
            damaged.add(identity)
        return None

    if found := find():
        return found
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{digest}.lock").open("w") as lock:
        # The lock only saves work. Where a file system has none, the rename keeps racing writers apart.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if found := find():
            return found
        for path, _ in damaged:
            log(f"The cached tokens in {path} are damaged, so they are made again.")
        partial = cache / f"{digest}.{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as file:
                file.writelines(piece.tobytes() for piece in pieces)
                file.flush()
                os.fsync(file.fileno())
            return partial.replace(cache / name_of(partial))
        finally:
            partial.unlink(missing_ok=True)
