import os
from pathlib import Path


def user_cache() -> Path:
    """The folder that the command uses too, for what can be made again."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RECIPE_CACHE") or home / "recipe")
