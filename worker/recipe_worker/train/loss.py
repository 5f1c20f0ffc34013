"""The loss over the vocabulary."""

from torch import Tensor
from torch.nn import functional as F


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean over tokens, computed in fp32."""
    return F.cross_entropy(logits.flatten(0, -2).float(), targets.flatten())
