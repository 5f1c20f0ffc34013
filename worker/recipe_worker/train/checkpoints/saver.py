"""Writes checkpoints, and only then prunes the ones that they replace."""

import contextlib
import math
import shutil
from collections.abc import Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from recipe_worker.errors import UserError
from recipe_worker.events import parse_json
from recipe_worker.job import Job
from recipe_worker.reporter import Reporter
from recipe_worker.train.checkpoints import folder, storage
from recipe_worker.train.checkpoints.folder import LAST, Checkpoint
from recipe_worker.train.checkpoints.pruner import Pruner
from recipe_worker.train.config import Section, model_keys
from recipe_worker.train.shards import laid_out_as, local
from recipe_worker.train.trainer import Trainer


class Saver:
    def __init__(self, job: Job, trainer: Trainer) -> None:
        self._job, self._trainer, self._keys = job, trainer, trainer.config["checkpoint"]
        self.folder = job.run_dir / "checkpoints"
        self._run_id = parse_json((job.run_dir / "run.json").read_bytes())["id"]
        self._background = ThreadPoolExecutor(1) if self._keys["async"] else None
        # A background save would mix its collectives with the next step's.
        has_own_group = self._background and trainer.ranks.distributed
        self._group: Any = dist.new_group(backend="gloo", timeout=trainer.ranks.timeout) if has_own_group else None
        self._writing: Future[None] | None = None
        self._pruner = Pruner(job)
        self._diverged = False

    def save(self, val_loss: float, ranked: bool, last: bool, diverged: bool) -> None:
        """Saves the present state as a candidate for the top k, as `-last`, or as both.

        `diverged` says that this attempt has seen a loss that is not finite.
        """
        self.wait()
        self._diverged |= diverged or not math.isfinite(val_loss)
        trainer = self._trainer
        name = folder.name_of(self._keys["filename"], val_loss, trainer.step, trainer.consumed_samples)
        path = self.folder / (name + LAST if last else name)
        metadata = {
            "format": folder.FORMAT,
            "run": self._run_id,
            "name": name,
            "step": trainer.step,
            "val_loss": val_loss,
            "ranked": ranked,
            "diverged": self._diverged,
            "attempt": self._job.attempt,
            "plan_hash": self._job.plan["hash"],
            "world_size": trainer.ranks.world_size,
            "writer_threads": self._keys["writer_threads"],
            "cpu_threads": torch.get_num_threads(),
            "data_fingerprint": trainer.data.fingerprint,
            "tokenizer": trainer.config["data"]["tokenizer"],
            "tokenizer_digest": trainer.data.tokenizer_digest,
            "model": model_keys(trainer.config),
            "context_length": trainer.context_length,
        }
        trainer.ranks.on_first(lambda: self._begin(path))
        tensors = trainer.tensors()
        if self._background:
            tensors = {key: laid_out_as(value, local(value).to("cpu", copy=True)) for key, value in tensors.items()}
            self._writing = self._background.submit(self._write, path, tensors, trainer.counters(), metadata)
        else:
            self._write(path, tensors, trainer.counters(), metadata)

    def wait(self) -> None:
        if self._writing:
            self._writing.result()
        self._pruner.wait()

    def raise_failure(self) -> None:
        if self._writing and self._writing.done():
            self._writing.result()

    def owns(self, checkpoint: Checkpoint) -> bool:
        """False for another run's checkpoint, and for a copy that somebody renamed."""
        found = checkpoint.metadata
        return not found or (found.get("run"), found.get("name")) == (
            self._run_id,
            checkpoint.path.name.removesuffix(LAST),
        )

    def settle(self, newest: Checkpoint, reported: Container[str] = ()) -> None:
        """All that follows the writing, on rank 0. A resume does it again, in case a kill cut it short."""
        name, wants_last = newest.metadata["name"], newest.is_last or self._keys["save_last"]
        self._diverged |= newest.metadata.get("diverged", False)
        events_before = self._pruner.events_size()
        with self._explained(newest.path):
            for wanted, path in (
                (newest.metadata["ranked"], self.folder / name),
                (wants_last, self.folder / (name + LAST)),
            ):
                if wanted and not path.exists():
                    folder.duplicate(newest.path, path)
                if wanted and path.name not in reported:
                    Reporter().checkpoint(newest.step, path, val_loss=newest.metadata["val_loss"])
        self._pruner.prune(newest, self._surplus(newest.step), events_before)

    def _surplus(self, step: int) -> list[Checkpoint]:
        whole = [found for found in folder.list_checkpoints(self.folder) if not found.problem and self.owns(found)]
        ranked = sorted((found for found in whole if not found.is_last), key=_merit)
        top_k = self._keys["save_top_k"]
        kept = (ranked if top_k < 0 else ranked[:top_k]) + [
            found for found in whole if found.is_last and found.step >= step
        ]
        return [found for found in whole if found not in (kept or whole[:1])]

    def _begin(self, path: Path) -> None:
        if path.exists():
            raise UserError(f"cannot save {path}: something that this run did not write has that name. Move it away")
        with self._explained(path):
            self.folder.mkdir(exist_ok=True)
            folder.marker_of(path).touch()

    def _write(self, path: Path, tensors: dict[str, Tensor], common: Section, metadata: Section) -> None:
        with self._explained(path):
            checksums = storage.write_tensors(path, tensors, self._keys["writer_threads"], self._group)
            if self._trainer.ranks.rank != 0:
                return
            storage.write_records(path, common, metadata, checksums)
            folder.marker_of(path).unlink()
        self.settle(Checkpoint(path, metadata["step"], metadata))

    @contextlib.contextmanager
    def _explained(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            free = shutil.disk_usage(self._job.run_dir).free >> 20
            # The half-written files are of no use, and without their space not even this error could be recorded.
            if folder.marker_of(path).exists():
                shutil.rmtree(path, ignore_errors=True)
            raise UserError(
                f"cannot save the checkpoint {path}: {error}. Its disk had {free} MiB free. The earlier checkpoints "
                "are intact: free some space or repair the folder, then resume the run"
            ) from error


def _merit(checkpoint: Checkpoint) -> tuple[float, int]:
    """The lowest loss first and NaN last. Of two equals, the newer."""
    loss = checkpoint.metadata["val_loss"]
    return (math.inf if math.isnan(loss) else loss, -checkpoint.step)
