"""The script behind `recipe tokenize`. It prepares a plan's data as the trainer would, and reads a step's samples."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from recipe_worker import script
from recipe_worker.data import TokenData, chat
from recipe_worker.data.tokenizer import load_tokenizer
from recipe_worker.instantiation import instantiate


def prepared(config: dict[str, Any], log: Callable[[str], object]) -> TokenData:
    data = instantiate(config["data"])
    keys, batch = config["trainer"], config["data"]["global_batch_size"]
    data.prepare(config["model"]["vocab_size"], keys["max_iter"] * batch, log, keys["limit_val_batches"] * batch)
    return data


def preview(config: dict[str, Any], step: int | None, log: Callable[[str], object] = script.notice) -> dict[str, Any]:
    """Each sample is a list of documents, and each of those a list of stretches that are trained on or masked."""
    data = prepared(config, log)
    if step is None:
        return {"fingerprint": data.fingerprint}
    keys = config["data"]
    decode, first = load_tokenizer(keys["tokenizer"]).decode, (step - 1) * keys["global_batch_size"]
    rows = data.samples("train", first, keys["global_batch_size"])
    samples = [
        {"index": index, "documents": list(_conversations(row, decode))}
        if keys.get("format") == "chat"
        else {"index": index, "documents": [[{"text": decode(row.tolist()), "masked": False}]]}
        for index, row in enumerate(rows, first)
    ]
    return {"fingerprint": data.fingerprint, "step": step, "samples": samples}


def _conversations(row: np.ndarray, decode: Callable[[list[int]], str]) -> Iterator[list[dict[str, Any]]]:
    tokens, is_target, numbers = chat.unpack(row)
    for number in np.unique(numbers[is_target]):
        pairs = zip(tokens[numbers == number].tolist(), is_target[numbers == number].tolist(), strict=True)
        yield [
            {"text": decode([token for token, _ in stretch]), "masked": not trained}
            for trained, stretch in groupby(pairs, lambda pair: pair[1])
        ]


if __name__ == "__main__":
    script.answer(preview)
