"""`python export.py SOURCE DIR`, for `recipe export`. Prints what it did as one line of JSON."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from recipe_worker.data.tokenizer import COMPANIONS, load_tokenizer
from recipe_worker.errors import UserError
from recipe_worker.train import huggingface
from recipe_worker.train.checkpoints.folder import Checkpoint, candidates_at, load_first
from recipe_worker.train.checkpoints.storage import read_tensors
from recipe_worker.train.config import Section
from recipe_worker.train.model import Decoder


def export(source: Path, target: Path) -> Section:
    """Writes the newest checkpoint at `source` as a Hugging Face model folder, which appears only once it is whole."""
    notices: list[str] = []
    checkpoint, weights = load_first(candidates_at(source), _read_weights, notices.append)
    model = checkpoint.metadata["model"]

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch:
        draft = Path(scratch) / "model"
        draft.mkdir()
        end_token = _copy_tokenizer(checkpoint.metadata["tokenizer"], draft, notices.append)
        huggingface.save(draft, weights, model, end_token)
        draft.rename(target)
    return {"checkpoint": str(checkpoint.path), "step": checkpoint.step, "to": str(target), "notices": notices}


def _read_weights(checkpoint: Checkpoint) -> dict[str, Tensor]:
    model = checkpoint.metadata["model"]
    if model["num_experts"]:
        raise UserError(f"{checkpoint.path} holds a mixture of experts, and only dense models can be exported")
    weights = Decoder(**model).state_dict()
    read_tensors(checkpoint, {f"model.{name}": weight for name, weight in weights.items()})
    return weights


def _copy_tokenizer(name: str, target: Path, notice: Callable[[str], None]) -> int | None:
    """Gives the token that ended each training document."""
    try:
        tokenizer = load_tokenizer(name)
    except UserError as error:
        notice(f"the folder has no tokenizer. {str(error).splitlines()[0]}")
        return None
    if tokenizer.file is None:
        notice("the folder has no tokenizer, since the run read bytes")
    else:
        shutil.copyfile(tokenizer.file, target / f"tokenizer{tokenizer.file.suffix}")
        for companion in filter(Path.is_file, map(tokenizer.file.with_name, COMPANIONS)):
            shutil.copyfile(companion, target / companion.name)
    return tokenizer.end_of_document


if __name__ == "__main__":
    try:
        print(json.dumps(export(Path(sys.argv[1]), Path(sys.argv[2]))))
    except (UserError, OSError, ImportError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 3)
