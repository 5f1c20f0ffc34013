"""The files inside a checkpoint, through torch.distributed.checkpoint. Reading them runs no code from them."""

import contextlib
import io
import math
import os
import pickle
import warnings
import zlib
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor
from torch.distributed.checkpoint.filesystem import FileSystem
from torch.distributed.checkpoint.metadata import Metadata, TensorProperties, TensorStorageMetadata
from torch.futures import Future

from recipe_worker.checksum import as_text, file_checksum
from recipe_worker.errors import UserError
from recipe_worker.train.checkpoints.checksums import DamageError, mismatch, sealed, share_of
from recipe_worker.train.checkpoints.folder import Checkpoint
from recipe_worker.train.config import Section

T = TypeVar("T")

warnings.filterwarnings("ignore", "torch.distributed is (disabled|unavailable)")


def write_tensors(
    path: Path, tensors: dict[str, Tensor], threads: int, group: dist.ProcessGroup | None
) -> dict[str, str]:
    """Every rank calls this, and gets the checksums of all the shards. If one of them fails, all raise an OSError."""
    writer = _Writer(path / "weights", thread_count=threads)
    writer.fs = files = _SummingFileSystem()
    try:
        dcp.save(tensors, storage_writer=writer, process_group=group)
    except dcp.CheckpointException as error:
        raise OSError(_cause(error)) from error
    return {name: crc for written in _from_all_ranks(files.checksums, group) for name, crc in written.items()}


def write_records(path: Path, common: Section, metadata: Section, shards: dict[str, str]) -> None:
    """Rank 0 calls this once the shards are written. `metadata.json` gets the size and checksum of every file."""
    weights = path / "weights"
    with _durable(weights / "common.pt") as file:
        torch.save(common, file)
    files = sorted(weights.iterdir())
    loss = metadata["val_loss"]
    metadata = {
        **metadata,
        "val_loss": loss if math.isfinite(loss) else {"$float": str(loss)},
        "files": {file.name: file.stat().st_size for file in files},
        "crc32": {file.name: shards.get(file.name) or file_checksum(file) for file in files},
    }
    with _durable(weights / "metadata.json") as file:
        file.write(sealed(metadata))


def read_tensors(checkpoint: Checkpoint, tensors: dict[str, Tensor]) -> None:
    """Fills the tensors, in whatever layout they were saved. Every rank calls this. If one fails, all raise.

    Other threads check the shards meanwhile, so after an error the tensors may hold damaged values.
    """
    weights, checksums = checkpoint.path / "weights", checkpoint.metadata.get("crc32", {})
    rank, world_size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    records, shards = share_of(checksums, rank, world_size)
    _raise_together(mismatch(weights, name, checksums[name]) for name in records)
    with _file_threads() as threads:
        reader = _Reader(weights, threads if all(tensor.is_cpu for tensor in tensors.values()) else None)
        mismatches = threads.map(lambda name: mismatch(weights, name, checksums[name]), shards)
        try:
            dcp.load(tensors, storage_reader=reader)
        except dcp.CheckpointException as error:
            raise UserError(f"weights/*.distcp cannot be loaded ({_cause(error)})") from error
        finally:
            _raise_together(mismatches)


@contextlib.contextmanager
def _file_threads() -> Iterator[ThreadPoolExecutor]:
    """Threads that each work on a file. PyTorch's own would only spin beside them, and take their cores."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(4) as threads:
            yield threads
    finally:
        torch.set_num_threads(count)


def _raise_together(mismatches: Iterable[str | None]) -> None:
    if found := [text for texts in _from_all_ranks(list(mismatches), None) for text in texts if text]:
        raise DamageError(found[0])


def _from_all_ranks(value: T, group: dist.ProcessGroup | None) -> list[T]:
    if not dist.is_initialized():
        return [value]
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value, group)
    return values


def read_common(path: Path) -> Section:
    try:
        return torch.load(path / "weights/common.pt", weights_only=True)
    except Exception as error:  # Damaged bytes raise errors of any type.
        raise UserError(f"weights/common.pt cannot be loaded ({type(error).__name__})") from error


class _SummingFile(io.BufferedWriter):
    crc = 0

    def write(self, data: Any) -> int:
        self.crc = zlib.crc32(data, self.crc)
        return super().write(data)


class _SummingFileSystem(FileSystem):
    """Sums each file in the thread that writes it, so that nothing has to be read back."""

    def __init__(self) -> None:
        self.checksums: dict[str, str] = {}

    @contextlib.contextmanager
    def create_stream(self, path: str | os.PathLike[str], mode: str) -> Generator[io.IOBase, None, None]:
        # torch.save works out a slower sum of its own, which torch.load never checks. Each thread has this setting.
        torch.serialization.set_crc32_options(False)
        with _SummingFile(io.FileIO(path, mode)) as file:
            yield file
        self.checksums[Path(path).name] = as_text(file.crc)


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
    def __init__(self, weights: Path, threads: ThreadPoolExecutor | None) -> None:
        """With `threads` it reads several files at once, which wins back the time that checking them takes."""
        super().__init__(weights)
        self._map = threads.map if threads else map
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

    def read_data(self, plan: dcp.LoadPlan, planner: dcp.LoadPlanner) -> Future[None]:
        by_file: dict[str, list[dcp.ReadItem]] = {}
        for item in plan.items:
            by_file.setdefault(self.storage_data[item.storage_index].relative_path, []).append(item)
        read = super().read_data
        list(self._map(lambda items: read(replace(plan, items=items), planner).wait(), by_file.values()))
        done: Future[None] = Future()
        done.set_result(None)
        return done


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
