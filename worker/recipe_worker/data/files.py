"""Which files an entry of `data.paths` stands for."""

import glob
from collections.abc import Callable
from pathlib import Path

from recipe_worker import UserError

from .documents import JSON_LINES, format_of

SHARD = (".bin", ".idx")
_IN_FOLDERS = (".txt", *JSON_LINES, ".parquet", *SHARD)


def files_of(entry: str, log: Callable[[str], object]) -> list[Path]:
    """In the order of their names. A Megatron shard is given once, by its `.bin`."""
    path = Path(entry).expanduser()
    if "*" in entry:
        found = _matches(str(path))
    elif not path.is_file() and any(Path(f"{path}{suffix}").exists() for suffix in SHARD):
        found = [Path(f"{path}.bin")]
    elif path.is_dir():
        everything = _matches(f"{glob.escape(str(path))}/**")
        found = [file for file in everything if format_of(file) in _IN_FOLDERS]
        if others := [file for file in everything if format_of(file) not in _IN_FOLDERS]:
            log(f"Of the files in {entry}, {len(others)} are left out for their extension, such as {others[0].name}.")
    else:
        found = [path]
    if not found:
        raise UserError(
            f"There are no data files at {entry}. A folder stands for its {', '.join(_IN_FOLDERS)} files, "
            "and a pattern such as corpus/**/*.md for any others."
        )
    if archive := next((file for file in found if format_of(file) == ".tar"), None):
        raise UserError(f"{archive} is an archive, not text. Unpack it, and name its folder.")
    return list(dict.fromkeys(file.with_suffix(".bin") if file.suffix in SHARD else file for file in found))


def _matches(pattern: str) -> list[Path]:
    """Hidden files are left out. A broken link is kept, so that reading it names it."""
    return [Path(name) for name in sorted(glob.glob(pattern, recursive=True)) if not Path(name).is_dir()]
