"""Megatron's indexed dataset: tokens back to back in a `.bin`, described by an `.idx`."""

import hashlib
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from recipe_worker import UserError

from .source import Source, check_vocabulary

HEADER = struct.Struct("<9sQBQQ")
MAGIC = b"MMIDIDX\0\0"
TOKEN_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 6: "<f8", 7: "<f4", 8: "<u2"}
# The index holds each sequence's length in 32 bits.
SEQUENCE_TOKENS = 1 << 30
PROBES = 1024
PROBE_TOKENS = 32_768


def read_shard(prefix: Path, vocab_size: int) -> Source:
    data, index = Path(f"{prefix}.bin"), Path(f"{prefix}.idx")
    dtype, expected = _read_index(index)
    size = data.stat().st_size
    if size != expected:
        fault = "is truncated" if size < expected else "does not match its index"
        raise UserError(f"{data} {fault}: it has {size} bytes, and {index.name} describes {expected}. Copy both again.")
    if size == 0:
        raise UserError(f"{data} holds no tokens. Remove it from the data.")
    tokens = np.memmap(data, dtype, mode="r")

    # Every rank does this at every start, so a shard of over 32M tokens is only probed, at even distances.
    digest = hashlib.sha256(f"{dtype.str} {size}".encode())
    for start in range(0, len(tokens), max(PROBE_TOKENS, len(tokens) // PROBES)):
        probe = tokens[start : start + PROBE_TOKENS]
        check_vocabulary(data, probe, vocab_size)
        digest.update(probe.tobytes())
    return Source(data, tokens, digest.hexdigest())


def write_shard(prefix: Path, pieces: Iterable[np.ndarray], vocab_size: int) -> int:
    """Writes all the tokens as one document, and gives their number. A shard that has its index is whole."""
    data, index = Path(f"{prefix}.bin"), Path(f"{prefix}.idx")
    token_type = 8 if vocab_size <= 1 << 16 else 4
    dtype = np.dtype(TOKEN_TYPES[token_type])
    index.unlink(missing_ok=True)
    with data.open("wb") as file:
        file.writelines(np.asarray(piece, dtype).tobytes() for piece in pieces)
    count = data.stat().st_size // dtype.itemsize
    starts = np.arange(0, count, SEQUENCE_TOKENS, dtype="<i8")
    lengths = np.minimum(count - starts, SEQUENCE_TOKENS).astype("<i4")
    tables = (lengths, starts * dtype.itemsize, np.array([0, len(starts)], "<i8"))
    header = HEADER.pack(MAGIC, 1, token_type, len(starts), 2)
    index.write_bytes(header + b"".join(table.tobytes() for table in tables))
    return count


def _read_index(index: Path) -> tuple[np.dtype, int]:
    """The tokens' type, and the size in bytes that the `.bin` must have."""
    size = index.stat().st_size
    if size < HEADER.size:
        raise UserError(
            f"{index} is truncated: it has {size} bytes, and its header alone takes {HEADER.size}. Copy it again."
        )
    with index.open("rb") as file:
        magic, version, token_type, sequences, boundaries = HEADER.unpack(file.read(HEADER.size))
    if magic != MAGIC or version != 1 or token_type not in TOKEN_TYPES:
        raise UserError(f"{index} is not a Megatron index of version 1. Make it with Megatron's preprocess_data.py.")
    expected = HEADER.size + 12 * sequences + 8 * boundaries
    if size < expected:
        raise UserError(
            f"{index} is truncated: it has {size} bytes, and its header describes {expected}. Copy it again."
        )

    dtype = np.dtype(TOKEN_TYPES[token_type])
    if sequences == 0:
        return dtype, 0
    (last_length,) = np.fromfile(index, "<i4", count=1, offset=HEADER.size + 4 * sequences - 4)
    (last_offset,) = np.fromfile(index, "<i8", count=1, offset=HEADER.size + 12 * sequences - 8)
    return dtype, int(last_offset) + int(last_length) * dtype.itemsize
