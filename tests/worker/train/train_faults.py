"""What a test does to a rank. Each is called in that rank's process before it starts."""

import itertools
import math
import os
import resource
import shutil
import signal
import threading
from pathlib import Path


def signal_during_step(step, rank, name="SIGTERM"):
    from recipe_worker.train.trainer import Trainer

    train_step = Trainer.train_step

    def interrupted(trainer):
        if (trainer.step + 1, trainer.ranks.rank) == (step, rank):
            os.kill(os.getpid(), signal.Signals[name])
        return train_step(trainer)

    Trainer.train_step = interrupted


def kill_before_change(number):
    """A `kill -9` just before rank 0's n-th change to the checkpoints' folder, or its n-th report of one."""
    from recipe_worker import Reporter
    from recipe_worker.train.checkpoints import storage

    changes = itertools.count(1)

    def fatal(function):
        def call(*arguments, **options):
            if "checkpoints" in str(arguments) and next(changes) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    if os.environ["RANK"] == "0":
        points = [(Path, "touch"), (Path, "unlink"), (shutil, "copytree"), (shutil, "rmtree"), (Reporter, "checkpoint")]
        for owner, name in [*points, (storage, "write_records")]:
            setattr(owner, name, fatal(getattr(owner, name)))


def validation_losses(*losses):
    from recipe_worker.train.trainer import Trainer

    Trainer.validate = lambda trainer, batches: losses[trainer.step - 1]


def limit_file_size(size, rank):
    if os.environ["RANK"] == str(rank):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def overflow_in_step(step, rank):
    """Makes one gradient infinite, on one rank only."""
    from recipe_worker.train.gradients import GradientControl
    from recipe_worker.train.shards import local

    judge, steps = GradientControl.judge, itertools.count(1)

    def overflowing(control):
        if next(steps) == step and os.environ["RANK"] == str(rank):
            local(control._parameters[0].grad).view(-1)[0] = math.inf
        return judge(control)

    GradientControl.judge = overflowing


def share_one_gpu():
    """Where ranks outnumber GPUs, puts them all on the first. NCCL refuses that, so they talk over gloo."""
    import torch
    import torch.distributed as dist

    if not 0 < torch.cuda.device_count() < int(os.environ["WORLD_SIZE"]):
        return
    os.environ.update(LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
    init_process_group = dist.init_process_group
    dist.init_process_group = lambda backend, **options: init_process_group("gloo", **options)

    # DTensor's own all-gather crashes on gloo with CUDA tensors.
    @torch.library.impl("_c10d_functional::all_gather_into_tensor", "cuda")
    def all_gather(part, size, name):
        whole = part.new_empty(size * len(part), *part.shape[1:])
        dist.all_gather_into_tensor(whole, part.contiguous(), dist.distributed_c10d._resolve_process_group(name))
        return whole


def trace_only():
    """Compiling traces the passes as ever, but generates no kernels, which takes a minute on a CPU."""
    import torch

    real_compile = torch.compile
    torch.compile = lambda function, options=None: real_compile(function, backend="aot_eager")


def device_with_peak(flops):
    from recipe_worker.train import progress

    progress.peak_flops = lambda name: flops


def judge_until(step):
    """Stands in for the supervisor: every event passes, a moment after it is written, up to this step's checkpoint."""
    from recipe_worker import Reporter
    from recipe_worker.job import current_job
    from recipe_worker.train.checkpoints import pruner

    pruner.PATIENCE_SECONDS = 1.0
    start, report = pruner.Pruner.__init__, Reporter.checkpoint

    def judge(offset):
        (current_job().attempt_dir / "judged").write_text(f"{offset:<20}")

    def started(self, job):
        judge(0)
        start(self, job)

    def reported(self, saved, *arguments, **options):
        report(self, saved, *arguments, **options)
        if saved <= step:
            size = (current_job().attempt_dir / "events/rank-0.jsonl").stat().st_size
            threading.Timer(0.05, judge, [size]).start()

    pruner.Pruner.__init__, Reporter.checkpoint = started, reported
