"""Which GPU a rank takes, with stand-ins for CUDA, and how long it waits for the others."""

import time
from types import SimpleNamespace

import pytest
import torch
from train_rig import Run

from recipe_worker import stopping
from recipe_worker.errors import UserError
from recipe_worker.train.parallel import ranks


@pytest.mark.parametrize(
    "allocated, current, expected",
    [([0, 0, 0], 0, "cuda:1"), ([0, 0, 0], 2, "cuda:2"), ([8, 0, 900], 0, "cuda:2"), ([900], 0, "cuda:0")],
)
def test_ranks_agree_on_a_stop_on_their_own_gpus(monkeypatch, allocated, current, expected):
    group = SimpleNamespace(
        get_world_size=lambda: 3,
        get_backend_config=lambda: "cuda:nccl",
        all_reduce=lambda number, op: None,
        ReduceOp=torch.distributed.ReduceOp,
    )
    devices = []
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(stopping, "process_group", lambda: group)
    monkeypatch.setattr(stopping, "_asked", False)
    monkeypatch.setattr(torch, "tensor", lambda number, device: devices.append(device) or number)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(allocated))
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda index: allocated[index])
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    stopping._own_gpu.cache_clear()
    stopping.agreed()
    allocated[0] = 10**9
    stopping.agreed()
    assert devices == [expected, expected]


def test_a_rank_that_slurm_has_bound_takes_the_one_gpu_that_it_sees(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "2")
    assert ranks._choose_device("cuda") == torch.device("cuda", 0)
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    with pytest.raises(UserError, match="a GPU of its own"):
        ranks._choose_device("cuda")


def _hold_up_rank_0():
    from recipe_worker.train.trainer import Trainer

    train_step = Trainer.train_step

    def late(trainer):
        time.sleep(8 if (trainer.step, trainer.ranks.rank) == (1, 0) else 0)
        return train_step(trainer)

    Trainer.train_step = late


def test_the_collective_timeout_holds_in_the_groups_of_a_mesh(tmp_path):
    run = Run(tmp_path, "parallel.tp=2 trainer.collective_timeout=4")
    run.attempt(ranks=4, fault=_hold_up_rank_0, ends=(1,))
    assert "4000ms" in "".join(log.read_text() for log in run.dir.glob("attempts/0/logs/*"))
