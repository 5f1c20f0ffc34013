"""The script behind `recipe export`."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from recipe_worker import script
from recipe_worker.data.tokenizer import Tokenizer, load_tokenizer
from recipe_worker.errors import UserError
from recipe_worker.train.checkpoints.folder import Checkpoint, candidates_at, load_first
from recipe_worker.train.checkpoints.storage import read_tensors
from recipe_worker.train.config import DTYPES, Section
from recipe_worker.train.huggingface.save import save
from recipe_worker.train.model import Decoder


def export(source: Path | str, target: Path | str, dtype: str = "fp32") -> Section:
    """Writes the newest checkpoint at `source` as a Hugging Face model folder, which appears only once it is whole."""
    notices: list[str] = []
    checkpoint, weights = load_first(candidates_at(Path(source)), _read_weights, notices.append)
    model = checkpoint.metadata["model"] | {"seq_length": checkpoint.context_length}
    tokenizer = _tokenizer(checkpoint.metadata["tokenizer"], notices.append)
    # Checkpoints of the first release do not say which content their tokenizer had.
    if tokenizer and checkpoint.metadata.get("tokenizer_digest", tokenizer.digest) != tokenizer.digest:
        raise UserError(
            f"the tokenizer {tokenizer.name} has changed since this run was trained, so its token ids may not be "
            "the model's. Restore the tokenizer that the run used"
        )
    for name, weight in weights.items():
        weights[name] = weight.to(DTYPES[dtype])
        if dtype == "fp16" and (weights[name].isinf() & weight.isfinite()).any():
            raise UserError(f"{name} has values that are too large for fp16. Export it as bf16 or fp32")

    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch:
        draft = Path(scratch) / "model"
        draft.mkdir()
        save(draft, weights, model, tokenizer)
        draft.rename(target)
    return {"checkpoint": str(checkpoint.path), "step": checkpoint.step, "to": str(target), "notices": notices}


def _read_weights(checkpoint: Checkpoint) -> dict[str, Tensor]:
    model = checkpoint.metadata["model"]
    if model["num_experts"]:
        raise UserError(f"{checkpoint.path} holds a mixture of experts, and only dense models can be exported")
    weights = Decoder(**model).state_dict()
    read_tensors(checkpoint, {f"model.{name}": weight for name, weight in weights.items()})
    return weights


def _tokenizer(name: str, notice: Callable[[str], None]) -> Tokenizer | None:
    try:
        tokenizer = load_tokenizer(name)
    except UserError as error:
        notice(f"the folder has no tokenizer. {str(error).splitlines()[0]}")
        return None
    if tokenizer.file is None:
        notice("the folder has no tokenizer, since the run read bytes")
    return tokenizer


if __name__ == "__main__":
    script.answer(export)
