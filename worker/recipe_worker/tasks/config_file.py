"""A config as a file."""

import json
import math
import os
import re
import sys
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.events import write_failure
from recipe_worker.job import Job, secrets_in


def write_config(job: Job) -> str:
    """Writes the filled config where the program can read it, and returns that path."""
    text = config_text(job.plan["config"], nan="NaN")
    secrets = secrets_in(job.sealed["config"])
    if not secrets:
        return str(write_for_rank(job, "config.json", text))
    if sys.platform != "linux":
        raise UserError(
            f"the config holds the secret {secrets[0]}, and only Linux can pass a file that is on no disk. "
            "Move the secret to launcher.env, and have the program read that variable"
        )
    import tempfile

    # A file without a name, in memory. Conda's Pythons lack `os.memfd_create`.
    with tempfile.TemporaryFile("w", encoding="utf-8", dir="/dev/shm") as file:
        file.write(text)
        memory = os.dup(file.fileno())
    os.set_inheritable(memory, True)
    return f"/proc/{os.getpid()}/fd/{memory}"


def write_for_rank(job: Job, name: str, text: str) -> Path:
    """Each rank has its own copy: late values may differ, and one writer a file keeps shared file systems safe."""
    path = job.attempt_dir / "config" / f"rank-{job.rank}" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise write_failure(path, error) from error
    return path


def config_text(node: Any, nan: str, indent: str = "") -> str:
    """JSON that YAML readers take for the same values. The two have no common spelling of NaN."""
    inner = indent + "  "
    if isinstance(node, dict) and node:
        entries = (f"{inner}{config_text(key, nan)}: {config_text(item, nan, inner)}" for key, item in node.items())
        return "{\n" + ",\n".join(entries) + f"\n{indent}}}"
    if isinstance(node, list):
        return "[" + ", ".join(config_text(item, nan, indent) for item in node) + "]"
    if isinstance(node, float):
        # PyYAML takes `1e-08` for text, and both read a number that is too large as infinite.
        return nan if math.isnan(node) else re.sub(r"^(-?\d+)e", r"\1.0e", repr(node)).replace("inf", "1.0e+999")
    text = json.dumps(node, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", text)
