"""The tasks of `tokenizeRecipe` and `exportRecipe`. Each writes into its run's folder."""

import shutil
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.job import Job, current_job


def tokenize(config: dict[str, Any]) -> dict[str, int] | None:
    from recipe_worker.data.megatron import write_shard
    from recipe_worker.data.text import tokens_of
    from recipe_worker.data.tokenizer import load_tokenizer

    if not (job := _first_rank()):
        return None
    tokenizer, paths = load_tokenizer(config["tokenizer"]), [Path(path).expanduser() for path in config["paths"]]
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise UserError(f"paths must name text files, and these are none: {', '.join(missing)}")
    pieces = (piece for path in paths for piece in tokens_of(path, tokenizer, config["json_key"]))
    return {"tokens": write_shard(job.run_dir / "train", pieces, tokenizer.vocab_size)}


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
