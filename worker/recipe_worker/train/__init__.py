"""The trainer behind `trainingRecipe`: a Llama or Qwen2 decoder, in any parallel layout."""

from recipe_worker.train.loop import main
from recipe_worker.train.model import Decoder

__all__ = ["Decoder", "main"]
