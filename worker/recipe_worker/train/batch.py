"""A rank's share of a global batch, on its device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recipe_worker.data import chat
from recipe_worker.train.loss import IGNORED


class Batch(NamedTuple):
    """Each tensor is (micro batch, sample, position)."""

    inputs: Tensor
    targets: Tensor
    # For packed conversations, the one that each input belongs to.
    documents: Tensor | None = None

    def micro_batches(self) -> Iterator[tuple[Tensor, ...]]:
        return zip(*(tensor for tensor in self if tensor is not None), strict=True)


def batch_of(samples: np.ndarray, is_chat: bool, positions: Tensor, device: torch.device) -> Batch:
    """`positions` are those of the sequence that this rank works on."""
    if is_chat:
        tokens, is_target, documents = chat.unpack(samples)
        parts = [tokens[..., :-1], np.where(is_target, tokens, IGNORED)[..., 1:], documents[..., :-1]]
    else:
        parts = [samples[..., :-1], samples[..., 1:]]
    stacked = torch.from_numpy(np.stack(parts))
    if len(positions) < stacked.shape[-1]:
        stacked = stacked[..., positions]
    return Batch(*(stacked.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else stacked))
