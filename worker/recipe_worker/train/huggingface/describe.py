"""The script behind `recipe bind --hf`. It fetches no weights."""

from pathlib import Path

from recipe_worker import hub, script
from recipe_worker.errors import UserError
from recipe_worker.train.huggingface.config import Keys, read_model
from recipe_worker.train.huggingface.weight_files import weight_files


def describe(source: str) -> Keys:
    """The model's keys, the address of its weights, and that of its tokenizer."""
    folder = Path(source)
    if on_hub := source.startswith(hub.SCHEME):
        folder = hub.download(source, ["config.json", "tokenizer.json"])
        source = f"{source.partition('@')[0]}@{folder.name}"
    model = read_model(folder)
    if not on_hub and (missing := [path.name for path in weight_files(folder) if not path.is_file()]):
        raise UserError(f"{source} lacks {', '.join(missing)}. Save or download the model again")
    if (folder / "tokenizer.json").exists():
        return {"model": model, "weights": source, "tokenizer": source}
    if not on_hub and (folder / "tokenizer.model").exists():
        return {"model": model, "weights": source, "tokenizer": f"{source}/tokenizer.model"}
    raise UserError(f"{source} has no tokenizer.json. Save the model in a folder together with its tokenizer")


if __name__ == "__main__":
    script.answer(describe)
