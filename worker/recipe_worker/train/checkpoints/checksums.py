"""The checksums in `metadata.json`: one for each of the other files, and one for its own text."""

import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from recipe_worker.checksum import as_text, file_checksum
from recipe_worker.errors import UserError
from recipe_worker.train.config import Section

_OWN = re.compile(rb'(?<=\n  "own_crc32": ")[0-9a-f]{8}')
_BLANK = "00000000"
_SHARD = re.compile(r"__(\d+)_\d+\.distcp")


class DamageError(UserError):
    """A file's content is not what was saved."""


def sealed(metadata: Section) -> bytes:
    """The text of `metadata.json`. Its own checksum is that of the text with zeros in the checksum's place."""
    text = json.dumps({**metadata, "own_crc32": _BLANK}, indent=2).encode() + b"\n"
    return _OWN.sub(as_text(zlib.crc32(text)).encode(), text)


def is_sealed(text: bytes) -> bool:
    """Whether the text is as it was written. Earlier versions wrote no checksums, and their files pass."""
    if own := _OWN.search(text):
        return own[0].decode() == as_text(zlib.crc32(_OWN.sub(_BLANK.encode(), text)))
    return b'crc32":' not in text


def share_of(names: Iterable[str], rank: int, world_size: int) -> tuple[list[str], list[str]]:
    """The small files and the shards that a rank checks. In an unchanged layout it reads those shards anyway."""
    writers = {name: int(match[1]) if (match := _SHARD.fullmatch(name)) else None for name in names}
    records = [name for name, writer in writers.items() if writer is None and rank == 0]
    return records, [name for name, writer in writers.items() if writer is not None and writer % world_size == rank]


def mismatch(weights: Path, name: str, expected: str) -> str | None:
    try:
        return None if file_checksum(weights / name) == expected else f"weights/{name} does not match its checksum"
    except OSError as error:
        return f"weights/{name} cannot be read ({error.strerror})"
