"""The task of `recipe doctor --job`. Each rank notes what it finds, and the command draws the conclusions."""

import socket
import subprocess
import sys
import time
from typing import Any

from recipe_worker.job import current_job
from recipe_worker.reporter import Reporter
from recipe_worker.trial.notes import Notes


def main(config: dict[str, Any]) -> None:
    reporter, notes, began = Reporter(), Notes(), time.monotonic()
    job = current_job()
    assert job
    if job.attempt > 0:
        notes.write("restart")
        return
    reporter.train_start(max_steps=2)
    notes.write("start", node=socket.gethostname(), python=sys.executable, version=sys.version.split()[0])
    unseen = notes.wait_for_all("start", config["peer_seconds"])
    notes.write("peers", unseen=unseen)
    if not unseen:
        _try_collective(notes, config)

    while not reporter.stop_signal and time.monotonic() - began < config["warning_seconds"]:
        time.sleep(0.1)
    notes.write("warning", signal=reporter.stop_signal)
    if reporter.stop_signal:
        # Only a run that has saved some progress is requeued.
        reporter.step(1)
        reporter.checkpoint(1, notes.path(0, "start"))
        reporter.train_end(1, reporter.stop_signal)


def _try_collective(notes: Notes, config: dict[str, Any]) -> None:
    """In a process of its own, since NCCL may hang for good or abort, and the rest of the trial must go on."""
    command = [sys.executable, "-m", "recipe_worker.trial.collective", str(config["peer_seconds"])]
    seconds = config["collective_seconds"]
    try:
        child = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", timeout=seconds)
    except subprocess.TimeoutExpired:
        notes.write("crash", error=f"it had not ended after {seconds} s")
        return
    sys.stderr.write(child.stderr)
    if child.returncode:
        notes.write("crash", error=f"it ended with code {child.returncode}: {child.stderr.strip()[-300:]}")
