import contextlib
import os
from pathlib import Path


def user_cache() -> Path:
    """The folder that the command uses too, for what can be made again."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RECIPE_CACHE") or home / "recipe")


def keep_compiled_code() -> None:
    """PyTorch's own place for it is the node's /tmp, where a requeued job would not find it."""
    folder = user_cache() / "compiled"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    # Some clusters give their jobs a read-only home, and those can still compile into /tmp.
    if os.access(folder, os.W_OK):
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(folder / "inductor"))
        os.environ.setdefault("TRITON_CACHE_DIR", str(folder / "triton"))
