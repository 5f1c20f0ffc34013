"""The token cache. A file is tokenized once, and found again by its content wherever it moves."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from recipe_worker import UserError
from recipe_worker.checksum import file_checksum

from .documents import BLOCK, content_of
from .encoding import Encoder, encoded
from .source import Source

# A kill loses at most this many pieces.
PART_PIECES = 16
PROGRESS_SECONDS = 10


class TokenCache:
    def __init__(self, folder: Path, encoder: Encoder, log: Callable[[str], object]) -> None:
        self._folder, self._encoder, self._log = folder, encoder, log

    def source(self, path: Path) -> Source:
        """Ranks and nodes may race here. The first does the reading, and leaves a note that spares the others."""
        settings = json.dumps(self._encoder.settings(path)).encode()
        note = self._folder / f"{hashlib.sha256(os.fsencode(path.resolve()) + settings).hexdigest()}.seen"
        try:
            path.stat()
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
        try:
            if not (cached := self._noted(note, path)):
                with _locked(note.with_suffix(".lock")):
                    cached = self._noted(note, path) or self._examine(note, path, settings)
        except OSError as error:
            raise UserError(
                f"Cannot keep the tokens of {path} in {self._folder}: {error.strerror}. "
                "Set data.index_mapping_dir to another folder."
            ) from error
        digest = cached.name.partition("-")[0]
        with contextlib.suppress(OSError, ValueError):
            for remark in json.loads((self._folder / f"{digest}.remarks").read_bytes()):
                self._log(remark)
        return Source(path, np.memmap(cached, self._encoder.dtype, mode="r"), digest)

    def _noted(self, note: Path, path: Path) -> Path | None:
        """The cached tokens, if neither they nor the file have been touched since they were last read."""
        with contextlib.suppress(OSError, ValueError):
            name, *versions = json.loads(note.read_bytes())
            if versions == [_version(path), _version(self._folder / name)]:
                return self._folder / name
        return None

    def _examine(self, note: Path, path: Path, settings: bytes) -> Path:
        version, content = _settled_version(path), hashlib.sha256(settings)
        for block in content_of(path):
            content.update(block)
        digest = content.hexdigest()
        with _locked(self._folder / f"{digest}.lock"):
            cached = self._find(digest) or self._make(path, digest, version)
        with contextlib.suppress(OSError):  # A cache that is complete may be read-only.
            note.write_text(json.dumps([cached.name, version, _settled_version(cached)]))
        return cached

    def _find(self, digest: str) -> Path | None:
        # The first release wrote no checksum. Its files cannot be vouched for, and its runs may still read them.
        for file in self._folder.glob(f"{digest}-*-*.tokens"):
            if file.name == _name_of(file, digest):
                return file
            self._log(f"The cached tokens in {file} are damaged, so they are made again.")
        return None

    def _make(self, path: Path, digest: str, version: list[int]) -> Path:
        folder = self._folder / f"{digest}.parts"
        folder.mkdir(parents=True, exist_ok=True)
        try:
            is_continued = any(folder.glob("*.tokens"))
            parts = self._write_parts(path, folder)
            if _version(path) != version:
                raise UserError(f"{path} changed while it was being tokenized. Start again once it is complete.")
            if not any(part.stat().st_size for part in parts):
                raise UserError(f"{path} holds nothing to train on. Check its content, or leave it out.")
            # The warnings are cached too, since every run on these tokens must show them.
            caveat = " Those before tokenizing was interrupted are not counted." if is_continued else ""
            if remarks := [remark + caveat for remark in self._encoder.take_remarks()]:
                (self._folder / f"{digest}.remarks").write_text(json.dumps(remarks))
            whole = _store(folder, digest, chain.from_iterable(map(_blocks, parts)))
            cached = whole.replace(self._folder / whole.name)
        except FileNotFoundError:
            # Where locks do not work, another writer may have finished first and removed the parts.
            if found := self._find(digest):
                return found
            raise
        except UserError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder, ignore_errors=True)
        return cached

    def _write_parts(self, path: Path, folder: Path) -> list[Path]:
        parts = list(_whole_parts(folder))
        again = ", from where an earlier try ended" if parts else ""
        self._log(f"Tokenizing {path} into {self._folder}{again}.")
        pieces = encoded(islice(self._encoder.pieces(path), len(parts) * PART_PIECES, None))
        reported = time.monotonic()
        for first in pieces:
            blocks = (piece.tobytes() for piece in chain([first], islice(pieces, PART_PIECES - 1)))
            parts.append(_store(folder, str(len(parts)), blocks))
            if time.monotonic() - reported >= PROGRESS_SECONDS:
                tokens = sum(part.stat().st_size for part in parts) // self._encoder.dtype.itemsize
                self._log(f"{path} has given {tokens:,} tokens so far.")
                reported = time.monotonic()
        return parts


def _whole_parts(folder: Path) -> Iterator[Path]:
    found = {file.name.partition("-")[0]: file for file in folder.glob("*.tokens")}
    for stem in map(str, count()):
        if (part := found.get(stem)) is None or part.name != _name_of(part, stem):
            return
        yield part


def _name_of(file: Path, stem: str) -> str:
    """It ends in the size and the checksum, so that a damaged file is made again."""
    return f"{stem}-{file.stat().st_size}-{file_checksum(file)}.tokens"


def _store(folder: Path, stem: str, blocks: Iterable[bytes]) -> Path:
    """The file gets its name only once it is whole."""
    partial = folder / f"{stem}.{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as file:
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())
        return partial.replace(folder / _name_of(partial, stem))
    finally:
        partial.unlink(missing_ok=True)


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(BLOCK), b"")


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The lock only saves work, so a file system may refuse it. Renaming keeps racing writers apart."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(path.open("w")), fcntl.LOCK_EX)
        yield


def _version(path: Path) -> list[int]:
    """Every write changes this, since no program can set the time of a file's last change back."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _settled_version(path: Path) -> list[int]:
    """Waits until the file system's clock has moved on, so that a later write cannot get the same time."""
    changed = path.stat().st_ctime
    tick = 1 if changed.is_integer() else 0.02
    time.sleep(min(max(changed + tick - time.time(), 0), tick))
    return _version(path)
