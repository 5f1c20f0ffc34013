"""Step events, and TensorBoard's copy of them. On a GPU they come a step late, so that the host never waits for it."""

import contextlib
import math
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from recipe_worker.errors import UserError
from recipe_worker.job import Job
from recipe_worker.reporter import Reporter
from recipe_worker.train.trainer import StepResult, Trainer

# Dense half-precision TFLOP/s, by a part of the device's name. The first match wins.
_PEAK_TFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H200 NVL": 835, "H100": 989, "H200": 989, "A100": 312, "B200": 2250}


class _Pending(NamedTuple):
    step: int
    values: torch.Tensor
    began: Any
    ended: Any


class Progress(contextlib.AbstractContextManager["Progress"]):
    def __init__(self, job: Job, trainer: Trainer) -> None:
        self._trainer, self._derived, self._reporter = trainer, job.plan["derived"], Reporter()
        self._on_gpu = trainer.ranks.device.type == "cuda"
        self._peak = peak_flops(torch.cuda.get_device_name() if self._on_gpu else "")
        wants_board = trainer.config["trainer"]["tensorboard"] and trainer.ranks.rank == 0
        self._board = _tensorboard(job, trainer.step) if wants_board else None
        self._pending: _Pending | None = None
        self._began = self._now()
        self.diverged = False

    def step(self, result: StepResult) -> None:
        values = torch.stack([value for value in result if value is not None]).to("cpu", non_blocking=True)
        pending = _Pending(self._trainer.step, values, self._began, self._now())
        self._flush()
        self._pending, self._began = pending, pending.ended
        if not self._on_gpu:
            self._flush()

    def skipped_step(self) -> None:
        with self.paused():
            self._reporter.step(self._trainer.step, lr=self._trainer.schedule.at(self._trainer.step), skipped=True)

    def validation(self, loss: float) -> None:
        self.diverged |= not math.isfinite(loss)
        self._reporter.validation(self._trainer.step, val_loss=loss)
        self._plot(self._trainer.step, {"val_loss": loss})

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Brings the events up to date, and keeps what happens inside out of the next step's throughput."""
        self._flush()
        yield
        if self._board:
            self._board.flush()
        self._began = self._now()

    def __exit__(self, *_: object) -> None:
        if self._board:
            self._board.close()

    def _now(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def _flush(self) -> None:
        if self._pending is None:
            return
        (step, values, began, ended), self._pending = self._pending, None
        if self._on_gpu:
            ended.synchronize()
        speed = self._derived["tokens_per_step"] / (began.elapsed_time(ended) / 1000 if self._on_gpu else ended - began)
        loss, grad_norm, skipped, loss_scale, *imbalance = values.tolist()
        self.diverged |= not math.isfinite(loss)
        fields = {"loss": loss, "lr": self._trainer.schedule.at(step), "tokens_per_s": speed}
        if not skipped:
            fields["grad_norm"] = grad_norm
        if self._trainer.gradients.scaled:
            fields |= {"loss_scale": loss_scale, "skipped": bool(skipped)}
        if imbalance:
            fields["expert_imbalance"] = imbalance[0]
        if self._peak:
            fields["mfu"] = speed * self._derived["flops_per_token"] / (self._peak * self._trainer.ranks.world_size)
        if self._on_gpu:
            fields["peak_memory_gib"] = torch.cuda.max_memory_allocated() / 2**30
        self._reporter.step(step, **fields)
        self._plot(step, fields)

    def _plot(self, step: int, values: dict[str, float]) -> None:
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(name, value, step)


def peak_flops(device_name: str) -> float | None:
    return next((tflops * 1e12 for part, tflops in _PEAK_TFLOPS.items() if re.search(rf"{part}\b", device_name)), None)


def _tensorboard(job: Job, step: int) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise UserError(f"trainer.tensorboard=true needs `pip install tensorboard`: {error}") from error
    # The purge hides the steps that a killed attempt did after its last checkpoint.
    return SummaryWriter(str(job.run_dir / "tensorboard"), purge_step=step + 1)
