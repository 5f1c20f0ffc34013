"""Training data as one stream of tokens. It needs numpy, and not PyTorch."""

from .token_data import TokenData

__all__ = ["TokenData"]
