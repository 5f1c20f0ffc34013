"""On preemption Slurm signals every process of a job, including those of a DataLoader."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import pytest

# The guard knows a loader process by the module of its function, so the quick cases need no PyTorch.
LIKE_TORCH = "def loop(pipe):\n    while True: pipe.send(pipe.recv())"
ECHO = """
    import multiprocessing, os, sys, time
    from recipe_worker import Reporter
    from torch.utils.data._utils.worker import loop

    def main(config=None):
        reporter = Reporter() if os.environ.get("HANDLE", "1") == "1" else None
        context = multiprocessing.get_context(os.environ["METHOD"])
        helper = context.Process(target=time.sleep, args=[60])
        helper.start(); helper.terminate(); helper.join()
        assert helper.exitcode == -15
        ours, theirs = context.Pipe()
        loader = context.Process(target=loop, args=[theirs], daemon=True)
        loader.start()
        theirs.close()
        print("ready", flush=True)
        while not (reporter and reporter.should_stop()):
            time.sleep(0.01)
        ours.send(1); ours.recv()
        loader.terminate(); loader.join()
        reporter.train_end(loader.exitcode)
"""
AS_SCRIPT = "\n    if __name__ == '__main__': main()"
DATA = """
    import os, pathlib, time, torch
    from recipe_worker import Reporter

    def loader():
        data = torch.arange(1000.0)[:, None]
        return torch.utils.data.DataLoader(data, num_workers=2, multiprocessing_context=os.environ["METHOD"])

    def wait_for_signal():
        print("ready", flush=True)
        while not Reporter().stop_signal:
            time.sleep(0.01)
        time.sleep(0.5)  # PyTorch raises its error here if a loader process has died.
"""
PLAIN_LOOP = """
    def main(config=None):
        reporter = Reporter()
        for step, batch in enumerate(loader(), 1):
            if step == 2:
                wait_for_signal()
            if reporter.should_stop() and step == 10:  # Past the batches that were fetched ahead.
                torch.save(batch, "saved.pt")
                return reporter.checkpoint(step, "saved.pt")
"""
LIGHTNING = """
    def main(config=None):
        import lightning.pytorch as pl
        from recipe_worker.lightning import RecipeCallback

        class Module(pl.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = torch.nn.Linear(1, 1)
            def training_step(self, batch):
                if self.global_step == 2:
                    wait_for_signal()
                return self.net(batch).sum() * 0
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        quiet = dict(logger=False, enable_progress_bar=False, enable_model_summary=False)
        pl.Trainer(accelerator="cpu", max_epochs=1, callbacks=[RecipeCallback()], **quiet).fit(Module(), loader())
"""
METHODS = ["fork", "spawn", "forkserver"]


def plan(run, kind, source):
    if kind == "function":
        return run.function(source)
    if kind == "script":
        run.write("train.py", source + AS_SCRIPT)
        return run.plan({"kind": "python_script", "script": "train.py", "args": [], "config": "none"})
    if kind == "command":
        run.write("train.py", source + AS_SCRIPT)
        return run.plan({"kind": "command", "argv": [sys.executable, "train.py"]})
    start = "\n    if __name__ == '__main__': import hydra; hydra.main(None, version_base='1.3')(main)()"
    run.write("train.py", source + start)
    task = {"kind": "hydra", "script": "train.py", "args": [], "resume": [], "choices": {}, "config_name": "config"}
    return run.plan(task)


def plan_echo(run, kind, source=ECHO):
    run.write("torch/__init__.py", "")
    run.write("torch/utils/data/_utils/worker.py", LIKE_TORCH)
    return plan(run, kind, source)


def signal_all(run, name, **env):
    process = run.start(os.setsid, **env)
    assert process.stdout.readline() == "ready\n", process.communicate()
    os.killpg(process.pid, signal.Signals[name])
    return process


def assert_none_left(group):
    deadline = time.monotonic() + 60
    while left := [stat for stat in process_stats() if stat[2] == str(group) and stat[0] != "Z"]:
        assert time.monotonic() < deadline, left
        time.sleep(0.02)


def process_stats():
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            yield path.read_text().rpartition(")")[2].split()


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard needs Linux")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("kind", "name"), [("function", "SIGTERM"), ("script", "SIGUSR1"), ("hydra", "SIGTERM"), ("command", "SIGTERM")]
)
def test_a_loader_survives_a_signal_to_all_and_still_obeys_its_owner(run, kind, name, method):
    process = signal_all(plan_echo(run, kind), name, METHOD=method)
    run.finish(process, code=0 if kind == "command" else 75)
    assert [(event["step"], event["reason"]) for event in run.events("train_end")] == [(0, name)]
    assert_none_left(process.pid)


@pytest.mark.parametrize("method", METHODS)
def test_a_program_without_a_handler_dies_and_leaves_no_process(run, method):
    process = signal_all(plan_echo(run, "script"), "SIGTERM", METHOD=method, HANDLE="0")
    run.finish(process, code=-signal.SIGTERM)
    assert_none_left(process.pid)


def test_a_program_may_replace_pythonpath_before_it_starts_processes(run):
    source = ECHO.replace("        context =", "        os.environ['PYTHONPATH'] = ''\n        context =")
    run.finish(signal_all(plan_echo(run, "script", source), "SIGTERM", METHOD="forkserver"), code=75)


def test_the_users_own_sitecustomize_still_runs_in_a_command(run):
    run.write("site/sitecustomize.py", "import sys; sys.runs = getattr(sys, 'runs', 0) + 1; mine = True")
    code = "import sys, sitecustomize; print(sys.runs, sitecustomize.mine, 'multiprocessing' in sys.modules)"
    run.plan({"kind": "command", "argv": [sys.executable, "-c", code]}, launcher={"env": {"PYTHONPATH": "site"}})
    assert run.finish().stdout == "1 True False\n"


def real_cases():
    kinds = dict(zip(METHODS, ["function", "command", "script"], strict=True))
    for loop in ["plain", "lightning"]:
        for method in METHODS:
            for name in ["SIGTERM", "SIGUSR1"]:
                is_usual = (loop, method, name) == ("plain", "fork", "SIGTERM")
                yield pytest.param(loop, kinds[method], method, name, marks=[] if is_usual else pytest.mark.long)


@pytest.mark.parametrize(("loop", "kind", "method", "name"), list(real_cases()))
def test_a_program_with_pytorchs_loaders_saves_after_a_signal_to_all(run, loop, kind, method, name):
    process = signal_all(plan(run, kind, DATA + (PLAIN_LOOP if loop == "plain" else LIGHTNING)), name, METHOD=method)
    run.finish(process, code=0 if (loop, kind) == ("plain", "command") else 75)
    assert [event["step"] for event in run.events("checkpoint")] == [10 if loop == "plain" else 3]
    assert_none_left(process.pid)
