"""Runs the real compiler's plans through the real entry point. Ranks are forked from one process that has imported
PyTorch, which saves seconds on each."""

import gc
import json
import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

from recipe_worker.events import parse_json

ROOT = Path(__file__).parents[3]
PRELOADED = [
    "train_rig",
    "recipe_worker.train.loop",
    "recipe_worker.entry",
    "torch._dynamo",
    "torch.distributed.pipelining",
]


def recipe(*arguments, cwd=ROOT):
    env = {**os.environ, "RECIPE_PYTHON": sys.executable, "NO_COLOR": "1"}
    env.pop("NODE_EXTRA_CA_CERTS", None)
    command = ["node", ROOT / "dist/recipe.js", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)


@cache
def compile_plan(name, *overrides):
    result = recipe("plan", name, *overrides, "--json")
    assert result.returncode == 0, result.stderr
    return result.stdout


class Run:
    def __init__(self, parent, *overrides, recipe="tiny_llama", device="cpu"):
        self.dir = Path(tempfile.mkdtemp(dir=parent, prefix="run-"))
        self.recipe, self.overrides, self.attempts = recipe, (f"trainer.device={device}", *overrides), 0
        (self.dir / "run.json").write_text(json.dumps({"id": self.dir.name}))

    def attempt(
        self, *overrides, ranks=1, fault=None, threads=1, allow_changes=False, plan=None, announced=None, ends=(0,)
    ):
        """Runs the next attempt to its end. `fault` is called in each rank before it starts."""
        words = [word for text in (*self.overrides, *overrides) for word in text.split()]
        plan = plan or compile_plan(self.recipe, *words, f"launcher.nproc_per_node={ranks}")
        folder = self.dir / f"attempts/{self.attempts}"
        (folder / "logs").mkdir(parents=True)
        (folder / "plan.json").write_text(plan)
        if allow_changes:
            (folder / "allow-changes").touch()
        if announced:
            (folder / "resume.json").write_text(json.dumps(announced))
        self.attempts += 1
        codes = _launch(folder, json.loads(plan)["derived"]["world_size"], fault, threads)
        assert codes[0] in ends, "\n".join(log.read_text() for log in sorted((folder / "logs").iterdir()))
        self.codes = codes
        return self

    def events(self, kind, attempt=-1):
        path = self.dir / f"attempts/{range(self.attempts)[attempt]}/events/rank-0.jsonl"
        events = map(parse_json, path.read_text().splitlines() if path.exists() else [])
        return [event for event in events if event["type"] == kind]

    def messages(self, kind):
        return "\n".join(event["message"] for event in self.events(kind))

    def history(self):
        """What each step and validation gave, in the latest attempt that did it."""
        history = {}
        for attempt in range(self.attempts):
            for event in self.events("step", attempt):
                history["step", event["step"]] = (event["loss"], event["lr"], event["grad_norm"])
            for event in self.events("validation", attempt):
                history["validation", event["step"]] = (event["metrics"]["val_loss"],)
        return history

    def names(self):
        return sorted(path.name for path in self.dir.glob("checkpoints/*"))

    def checkpoint(self, pattern="*-last"):
        (path,) = self.dir.glob(f"checkpoints/{pattern}")
        return path

    def tensors(self, pattern="*-last"):
        """A checkpoint's whole tensors, read by PyTorch's own reader."""
        import torch
        import torch.distributed.checkpoint as dcp

        reader = dcp.FileSystemReader(self.checkpoint(pattern) / "weights")
        tensors = {key: torch.empty(entry.size) for key, entry in reader.read_metadata().state_dict_metadata.items()}
        dcp.load(tensors, storage_reader=reader)
        return tensors


def assert_same_training(found, expected, within):
    """Losses, gradient norms, weights and moments. Adam's first moment is a tenth of each step's gradient."""
    import pytest
    import torch

    assert found.history() == {
        key: pytest.approx(row, abs=within, rel=within) for key, row in expected.history().items()
    }
    tensors, expected = found.tensors(), expected.tensors()
    assert tensors.keys() == expected.keys()
    for key, tensor in expected.items():
        # Gradients are small, so they are held to a share of their own size as well.
        bound = (
            within if key.startswith("model.") else min(within / 10, within * (10 * float(tensor.abs().max()) + 1e-4))
        )
        torch.testing.assert_close(tensors[key], tensor, atol=bound, rtol=0, msg=lambda text, key=key: f"{key}: {text}")


@cache
def _forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    paths = os.pathsep.join([str(Path(__file__).parent), str(ROOT / "worker")])
    with mock.patch.dict(os.environ, PYTHONPATH=paths, OMP_NUM_THREADS="1", PYTORCH_NVML_BASED_CUDA_CHECK="1"):
        multiprocessing.forkserver.ensure_running()
    return context


def _launch(folder, world_size, fault, threads):
    """The exit codes in the order in which they came. The first failure ends the other ranks, as under a launcher."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    ranks = [
        _forks().Process(target=_rank, args=(folder, rank, world_size, port, fault, threads))
        for rank in range(world_size)
    ]
    for process in ranks:
        process.start()
    codes, waiting = [], {process.sentinel: process for process in ranks}
    try:
        while waiting:
            ended = multiprocessing.connection.wait(waiting, timeout=60 if set(codes) - {0, 75} else 600)
            if not ended:
                break
            for process in map(waiting.pop, ended):
                process.join()
                codes.append(process.exitcode)
    finally:
        for process in waiting.values():
            process.kill()
            process.join()
    codes += [process.exitcode for process in waiting.values()]
    return sorted(codes, key=lambda code: code == 0)


def _rank(folder, rank, world_size, port, fault, threads):
    gc.freeze()  # A collection would copy every page that the fork shares.
    import torch

    from recipe_worker import entry

    log = os.open(folder / f"logs/rank-{rank}.log", os.O_WRONLY | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.update(
        RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(world_size), LOCAL_WORLD_SIZE=str(world_size)
    )
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), RECIPE_NOW="0")
    os.environ.update(
        RECIPE_PACKAGE_DIR=str(ROOT), RECIPE_PROJECT_DIR=str(ROOT), RECIPE_CACHE=str(folder.parents[2] / "cache")
    )
    torch.set_num_threads(threads)
    if fault:
        fault()
    sys.exit(entry.main([str(folder)]))
