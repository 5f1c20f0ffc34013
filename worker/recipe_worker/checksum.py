"""CRC-32, which finds accidental damage at several gigabytes a second and needs no package."""

import zlib
from pathlib import Path

# Small enough to stay in the processor's cache between being read and being summed.
_BLOCK_BYTES = 1 << 20


def as_text(crc: int) -> str:
    return f"{crc:08x}"


def file_checksum(path: Path) -> str:
    crc, block = 0, memoryview(bytearray(_BLOCK_BYTES))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(block):
            crc = zlib.crc32(block[:count], crc)
    return as_text(crc)
