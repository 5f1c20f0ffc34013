"""The tasks of `tokenizeRecipe` and `exportRecipe`, and that of `recipe tokenize --on`."""

import shutil
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.job import Job, current_job


def tokenize(config: dict[str, Any]) -> dict[str, int] | None:
    from recipe_worker.data.encoding import encoded
    from recipe_worker.data.files import SHARD, files_of
    from recipe_worker.data.megatron import write_shard
    from recipe_worker.data.text import TextEncoder, warn_of_missing_bos
    from recipe_worker.data.tokenizer import load_tokenizer

    if not (job := _first_rank()):
        return None
    paths = [path for entry in config["paths"] for path in files_of(entry, job.notice)]
    if missing := [str(path) for path in paths if not path.is_file() or path.suffix in SHARD]:
        raise UserError(f"paths must name text files, and these are not: {', '.join(missing)}")
    tokenizer, add_bos = load_tokenizer(config["tokenizer"]), config.get("add_bos", False)
    if not add_bos:
        warn_of_missing_bos(tokenizer, "add_bos", job.notice)
    encoder = TextEncoder(tokenizer, config["json_key"], add_bos)
    pieces = encoded(piece for path in paths for piece in encoder.pieces(path))
    return {"tokens": write_shard(job.run_dir / "train", pieces, tokenizer.vocab_size)}


def fill_cache(config: dict[str, Any]) -> None:
    from recipe_worker.data.preview import prepared

    if job := _first_rank():
        prepared(config, job.notice)


def export(config: dict[str, Any]) -> None:
    from recipe_worker.train.export import export as export_checkpoint

    if not (job := _first_rank()):
        return
    target = job.run_dir / Path(config.get("to", "model")).expanduser()
    if "to" not in config:
        # An earlier attempt may have been interrupted just after it had finished the folder.
        shutil.rmtree(target, ignore_errors=True)
    elif target.is_file() or any(target.glob("*")):
        raise UserError(f"{target} already exists. Name a new or empty folder")
    result = export_checkpoint(Path(config["checkpoint"]).expanduser(), target, config.get("dtype", "fp32"))
    for notice in (*result["notices"], f"wrote the weights of step {result['step']} to {target}"):
        job.notice(notice)


def _first_rank() -> Job | None:
    job = current_job()
    return job if job and job.rank == 0 else None
