"""`python checkpoint.py PLAN DIR ROUNDS`, for checkpoint.bench.mjs. Prints each round's seconds as JSON."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp

from recipe_worker.train.checkpoints import folder, storage
from recipe_worker.train.config import model_keys
from recipe_worker.train.model import Decoder


def main(plan: Path, scratch: Path, rounds: int) -> None:
    config = json.loads(plan.read_text())["config"]
    threads = config["checkpoint"]["writer_threads"]
    with torch.device("meta"):
        shapes = {name: weight.shape for name, weight in Decoder(**model_keys(config)).named_parameters()}
    # The weights and Adam's two moments, as a checkpoint holds them.
    tensors = {f"{part}.{name}": torch.rand(shape) for part in "wmv" for name, shape in shapes.items()}
    path = scratch / "checkpoint"

    def save_without() -> None:
        torch.serialization.set_crc32_options(True)  # PyTorch's default, which the trainer turns off.
        dcp.save(tensors, storage_writer=dcp.FileSystemWriter(path / "weights", thread_count=threads))

    def save_with() -> None:
        metadata = {"format": folder.FORMAT, "step": 1, "val_loss": 0.0}
        storage.write_records(path, {}, metadata, storage.write_tensors(path, tensors, threads, None))

    def load_without() -> None:
        dcp.load(tensors, storage_reader=dcp.FileSystemReader(path / "weights"))

    def load_unchecked() -> None:
        storage.read_tensors(replace(folder.inspect(path, 1), metadata={}), tensors)

    def load_with() -> None:
        storage.read_tensors(folder.inspect(path, 1), tensors)

    times: dict[str, list[float]] = {}

    def measure(action: Callable[[], None]) -> None:
        start = time.perf_counter()
        action()
        times.setdefault(action.__name__, []).append(time.perf_counter() - start)

    for _ in range(rounds + 1):
        for save in (save_without, save_with):
            shutil.rmtree(path, ignore_errors=True)
            measure(save)
        for load in (load_without, load_unchecked, load_with):
            measure(load)
    print(json.dumps({name: seconds[1:] for name, seconds in times.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
