import hashlib

ROUNDS = 6


def shuffled(position: int, size: int, key: str) -> int:
    """What stands at `position` in a shuffle of range(size).

    It is a Feistel network, so a trillion tokens need no table, and the order does not depend on numpy's version.
    Resumed runs rely on this order: it must never change.
    """
    half = ((size - 1).bit_length() + 1) // 2
    mask = (1 << half) - 1
    while True:
        left, right = position >> half, position & mask
        for turn in range(ROUNDS):
            noise = hashlib.blake2b(f"{key} {turn} {right}".encode(), digest_size=8).digest()
            left, right = right, left ^ (int.from_bytes(noise, "little") & mask)
        position = left << half | right
        # The network shuffles a power of four. Going round again until the result is in range keeps it one to one.
        if position < size:
            return position
