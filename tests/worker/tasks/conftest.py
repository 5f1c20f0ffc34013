import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

WORKER = Path(__file__).parents[3] / "worker"


class Run:
    """A project and a run folder, whose attempts are started the way a launcher starts them."""

    def __init__(self, root):
        self.project = root / "my project"
        self.dir = root / "run's $dir, (1)"
        self.project.mkdir()
        self.attempt = -1
        self.processes = []

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def plan(self, task, config=None, launcher=None, overrides=()):
        self.attempt += 1
        self.attempt_dir.mkdir(parents=True)
        plan = {"format": 1, "task": task, "config": config or {}, "launcher": launcher or {}, "overrides": overrides}
        (self.attempt_dir / "plan.json").write_text(json.dumps(plan))
        return self

    def function(self, source, config=None, launcher=None, instantiate=True):
        self.write("work.py", source)
        return self.plan(
            {"kind": "python_function", "target": "work.main", "instantiate": instantiate}, config, launcher
        )

    def script(self, source, config=None, launcher=None, passing="file", **task):
        self.write("bin/train.py", source)
        task = {"kind": "python_script", "script": "bin/train.py", "args": [], "config": passing, **task}
        return self.plan(task, config, launcher)

    @property
    def attempt_dir(self):
        return self.dir / "attempts" / str(self.attempt)

    def start(self, preexec_fn=None, **env):
        process = subprocess.Popen(
            [sys.executable, "-u", str(WORKER / "recipe_worker/__main__.py"), str(self.attempt_dir)],
            cwd=self.project,
            env={**os.environ, "PYTHONPATH": str(WORKER), "PYTHONDONTWRITEBYTECODE": "1", **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=preexec_fn,
        )
        self.processes.append(process)
        return process

    def finish(self, process=None, code=0, **env):
        process = process or self.start(**env)
        self.stdout, self.stderr = process.communicate(timeout=400)
        assert process.returncode == code, self.stderr
        return self

    def events(self, kind=None, rank=0):
        path = self.attempt_dir / f"events/rank-{rank}.jsonl"
        events = [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
        return [event for event in events if kind in (None, event["type"])]

    def wait_for(self, kind):
        deadline = time.monotonic() + 200
        while not self.events(kind):
            assert time.monotonic() < deadline and self.processes[-1].poll() is None
            time.sleep(0.02)

    @property
    def result(self):
        return self.events("result")[0]["value"]

    @property
    def error(self):
        return self.events("error")[0]["message"]

    def written(self):
        """Everything that the attempt left behind."""
        return self.stdout + self.stderr + "".join(path.read_text() for path in self.dir.rglob("*") if path.is_file())


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path.resolve())
    yield run
    for process in run.processes:
        process.kill()


class WarmPython:
    """Runs attempts, and programs outside recipe, from a process that has imported a framework already."""

    def __init__(self, *modules):
        self.process = subprocess.Popen(
            [sys.executable, "-u", str(Path(__file__).with_name("warm_start.py")), *modules],
            env={**os.environ, "PYTHONPATH": str(WORKER), "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def attempt(self, run, source, code=0, **env):
        """Each attempt works in a new folder, as a resumed run does."""
        script = run.project / "bin/train.py"
        run.script(source, passing="none", attach=True, script=str(script))
        argv = [str(WORKER / "recipe_worker/__main__.py"), str(run.attempt_dir)]
        return self._run(run.project / f"work-{run.attempt}", argv, code, env)

    def plain(self, run, source):
        run.write("bin/plain.py", source)
        return self._run(run.project / "plain", [str(run.project / "bin/plain.py")], 0, {})

    def _run(self, cwd, argv, code, env):
        """Gives what the program printed after `RESULT`, or else all its output."""
        cwd.mkdir(exist_ok=True)
        log = cwd / "log"
        print(json.dumps({"cwd": str(cwd), "argv": argv, "env": env, "log": str(log)}), file=self.process.stdin)
        self.process.stdin.flush()
        assert int(self.process.stdout.readline()) == code, log.read_text()
        output, found, result = log.read_text().partition("RESULT")
        return json.loads(result.splitlines()[0]) if found else output


@pytest.fixture(scope="session")
def warm():
    python = WarmPython(
        "torch._dynamo", "lightning.pytorch", "transformers.trainer", "transformers.models.gpt2.modeling_gpt2"
    )
    yield python
    python.process.communicate()
