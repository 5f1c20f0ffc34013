"""How sample numbers become places in the data. Resumed runs rely on these orders: they must never change."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np

from .shuffle import shuffled
from .source import Source, check_vocabulary


class Stream:
    """Sources laid end to end, and cut into samples that start `stride` apart. A short one goes round."""

    def __init__(self, sources: list[Source], seq_length: int, stride: int, key: str) -> None:
        self.sources, self._stride, self._key = sources, stride, key
        self._starts = [0, *accumulate(len(source.tokens) for source in sources)]
        self.length = self._starts[-1]
        self.samples_per_epoch = max(1, (self.length - seq_length - 1) // stride + 1)

    def read(self, sample: int, into: np.ndarray, vocab_size: int | None) -> None:
        epoch, place = divmod(sample, self.samples_per_epoch)
        start = shuffled(place, self.samples_per_epoch, f"{self._key} {epoch}") * self._stride
        filled = 0
        while filled < len(into):
            position = (start + filled) % self.length
            index = bisect_right(self._starts, position) - 1
            source = self.sources[index]
            piece = source.tokens[position - self._starts[index] :][: len(into) - filled]
            if vocab_size:
                check_vocabulary(source.path, piece, vocab_size)
            into[filled : filled + len(piece)] = piece
            filled += len(piece)


class Blend:
    """Takes from each stream in turn, so that any stretch of samples has the streams' shares as nearly as it can."""

    def __init__(self, streams: list[Stream], weights: Sequence[float]) -> None:
        self.streams = streams
        exact = [Fraction(str(weight)) for weight in weights]
        self.shares = [weight / sum(exact) for weight in exact]
        # Each stream takes this share of the samples that those before it have left.
        self._takes = [weight / sum(exact[index:]) for index, weight in enumerate(exact)]

    def locate(self, sample: int) -> tuple[Stream, int]:
        """The stream that gives this sample, and which of its own samples that is."""
        for stream, share in zip(self.streams[:-1], self._takes, strict=False):
            taken = math.floor(sample * share)
            if math.floor((sample + 1) * share) > taken:
                return stream, taken
            sample -= taken
        return self.streams[-1], sample
