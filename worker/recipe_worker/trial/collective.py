"""The part of the trial that needs PyTorch: this rank's GPU, and an all-reduce among all ranks."""

import os
import sys
import time
from datetime import timedelta
from typing import Any

from recipe_worker.trial.notes import Notes

_ROUNDS = 5
_GPU_BYTES, _CPU_BYTES = 256 << 20, 16 << 20


def main(seconds: float) -> None:
    notes = Notes()
    try:
        import torch

        notes.write("torch", version=torch.__version__, cuda=torch.version.cuda)
    except Exception as error:
        notes.write("torch", error=_worded(error))
    else:
        try:
            notes.write("gpu", **_find_gpu())
        except Exception as error:
            notes.write("gpu", error=_worded(error))
    notes.write("ready")

    # Importing PyTorch may take one node much longer than another, which must not count as a failure to meet.
    ranks = range(notes.world_size)
    if notes.wait_for_all("ready", 2 * seconds) or any("error" in notes.read(rank, "torch") for rank in ranks):
        return
    gpus = {notes.read(rank, "gpu").get("uuid") for rank in ranks} - {None}
    try:
        notes.write("reduce", **_all_reduce(notes, len(gpus) == notes.world_size, seconds))
    except Exception as error:
        notes.write("reduce", error=_worded(error))


def _find_gpu() -> dict[str, Any]:
    """Takes the device that a training script would: the local rank's, or the only one if Slurm has bound it."""
    import torch

    found = {"visible": os.environ.get("CUDA_VISIBLE_DEVICES"), "count": torch.cuda.device_count()}
    is_bound = found["count"] == 1 and int(os.environ.get("SLURM_GPUS_ON_NODE", 0)) > 1
    index = 0 if is_bound else int(os.environ["LOCAL_RANK"])
    if index >= torch.cuda.device_count():
        return found
    torch.cuda.set_device(index)
    # A driver that is too old, or a PyTorch that was built for other GPUs, fails only at the first kernel.
    (torch.ones(1, device="cuda") + 1).item()
    device = torch.cuda.get_device_properties(index)
    uuid = getattr(device, "uuid", f"{os.uname().nodename} {found['visible']} {index}")
    return {**found, "name": device.name, "bytes": device.total_memory, "uuid": str(uuid)}


def _all_reduce(notes: Notes, on_gpu: bool, seconds: float) -> dict[str, Any]:
    import torch
    import torch.distributed as dist

    backend, device, size = ("nccl", "cuda", _GPU_BYTES) if on_gpu else ("gloo", "cpu", _CPU_BYTES)
    notes.write("meeting", address=f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}", backend=backend)
    dist.init_process_group(backend, timeout=timedelta(seconds=seconds))
    values = torch.full((size // 4,), notes.rank + 1.0, device=device)
    dist.all_reduce(values)
    if not (values == sum(range(notes.world_size + 1))).all():
        raise ArithmeticError("the sum over the ranks is wrong")

    began = time.perf_counter()
    for _ in range(_ROUNDS):
        dist.all_reduce(values)
    values[0].item()  # This waits for the GPU.
    elapsed = (time.perf_counter() - began) / _ROUNDS
    dist.destroy_process_group()
    return {"bytes": size, "seconds": elapsed}


def _worded(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


if __name__ == "__main__":
    main(float(sys.argv[1]))
