"""The files inside a checkpoint, through torch.distributed.checkpoint. Reading them runs no code from them."""

import contextlib
import json
import math
import os
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor
from torch.distributed.checkpoint.metadata import Metadata, TensorProperties, TensorStorageMetadata

from recipe_worker.errors import UserError
from recipe_worker.train.config import Section

warnings.filterwarnings("ignore", "torch.distributed is (disabled|unavailable)")


def write_tensors(path: Path, tensors: dict[str, Tensor], threads: int, group: dist.ProcessGroup | None) -> None:
    """Every rank calls this. If one of them fails, all raise an OSError."""
    try:
        dcp.save(tensors, storage_writer=_Writer(path / "weights", thread_count=threads), process_group=group)
    except dcp.CheckpointException as error:
        raise OSError(_cause(error)) from error


def write_records(path: Path, common: Section, metadata: Section) -> None:
    """Rank 0 calls this once the shards are written. `metadata.json` gets the size of every other file."""
    weights = path / "weights"
    with _durable(weights / "common.pt") as file:
        torch.save(common, file)
    sizes = {file.name: file.stat().st_size for file in sorted(weights.iterdir())}
    loss = metadata["val_loss"]
    metadata = {**metadata, "val_loss": loss if math.isfinite(loss) else {"$float": str(loss)}, "files": sizes}
    with _durable(weights / "metadata.json") as file:
        file.write(json.dumps(metadata, indent=2).encode() + b"\n")


def read_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Fills the tensors, in whatever layout they were saved. Every rank calls this. If one fails, all raise."""
    try:
        dcp.load(tensors, storage_reader=_Reader(path / "weights"))
    except dcp.CheckpointException as error:
        raise UserError(f"weights/*.distcp cannot be loaded ({_cause(error)})") from error


def read_common(path: Path) -> Section:
    try:
        return torch.load(path / "weights/common.pt", weights_only=True)
    except Exception as error:  # Damaged bytes raise errors of any type.
        raise UserError(f"weights/common.pt cannot be loaded ({type(error).__name__})") from error


class _Writer(dcp.FileSystemWriter):
    def write_data(self, plan: dcp.SavePlan, planner: dcp.SavePlanner) -> Any:
        try:
            written = super().write_data(plan, planner)
            results = written.wait()
        except RuntimeError as error:  # torch.save hides a failed write behind an error of its own.
            raise (error.__context__ or error) from None
        # PyTorch 2.11 loses the errors of all writer threads but one, and would call the checkpoint complete.
        if len(results) < len(plan.items):
            raise OSError("a shard could not be written")
        return written


class _Reader(dcp.FileSystemReader):
    def __init__(self, weights: Path) -> None:
        super().__init__(weights)
        try:
            with (weights / ".metadata").open("rb") as file:
                self._index: Metadata = _MetadataUnpickler(file).load()
            # Any other kind of entry would be unpickled without restriction.
            if not all(isinstance(entry, TensorStorageMetadata) for entry in self._index.state_dict_metadata.values()):
                raise pickle.UnpicklingError("it lists something that is not a tensor")
        except Exception as error:  # Damaged bytes raise errors of any type.
            raise UserError(f"weights/.metadata cannot be loaded ({error})") from error

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        return self._index


class _Properties(TensorProperties):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Newer versions of PyTorch append fields that older ones refuse, and that loading does not need."""
        super().__setstate__(state[:5])


class _MetadataUnpickler(pickle.Unpickler):
    """`.metadata` is a pickle, which could name any function. This one builds only the records that belong there."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "TensorProperties":
            return _Properties
        if name == "PosixPath":  # Its module depends on Python's version.
            return PurePosixPath
        if name == "getattr":  # How some versions of Python pickle an enum's member.
            return lambda enum, member: enum.__members__[member]
        is_dtype = module == "torch" and isinstance(vars(torch).get(name), torch.dtype)
        if is_dtype or name in _RECORDS.get(module, ()):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, which has no place in a checkpoint")


_RECORDS = {
    "torch": ("Size",),
    "torch.serialization": ("_get_layout",),
    "torch.distributed.checkpoint.filesystem": ("_StorageInfo",),
    "torch.distributed.checkpoint.metadata": (
        "ChunkStorageMetadata",
        "Metadata",
        "MetadataIndex",
        "StorageMeta",
        "TensorStorageMetadata",
        "_MEM_FORMAT_ENCODING",
    ),
}


@contextlib.contextmanager
def _durable(path: Path) -> Iterator[Any]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _cause(error: dcp.CheckpointException) -> str:
    first: BaseException = next(iter(error.failures.values()))[0]
    return str(first).partition("\n")[0] or type(first).__name__
