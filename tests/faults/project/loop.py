"""A training loop without PyTorch. It keeps a journal of what really happened, outside the run's folder."""

import fcntl
import hashlib
import json
import os
import time
from pathlib import Path

from recipe_worker import Reporter

STEP_SECONDS = 0.1
STEPS_BETWEEN_SAVES = 2


def main(config):
    run, truth = Path(os.environ["RECIPE_RUN_DIR"]), Path(config["truth"])
    rank, attempt = int(os.environ.get("RANK", 0)), int(os.environ["RECIPE_ATTEMPT"])
    journal = os.open(truth / "journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(kind, **facts):
        os.write(journal, (json.dumps({"type": kind, "attempt": attempt, "rank": rank, **facts}) + "\n").encode())

    # The kernel holds this lock for exactly as long as the process lives.
    try:
        fcntl.flock(os.open(truth / f"lock-{rank}", os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        note("second writer")

    report = Reporter()
    step, checksum = json.loads(Path(report.last_checkpoint).read_text()) if report.last_checkpoint else (0, "")
    report.train_start(step=step)
    note("start", step=step, parent=os.getppid(), job=os.environ.get("SLURM_JOB_ID"))

    def save():
        if rank == 0:
            (run / "checkpoints").mkdir(exist_ok=True)
            (run / "partial").write_text(json.dumps([step, checksum]))
            saved = (run / "partial").replace(run / f"checkpoints/{attempt}-{step}")
            report.checkpoint(step, saved)
            note("saved", step=step, name=saved.name, sound=checksum != "nan")

    while not (truth / "finish").exists():
        if report.should_stop():
            save()
            note("stopped", step=step)
            return report.train_end(step)
        time.sleep(STEP_SECONDS)
        step += 1
        # Like real weights, the checksum never recovers from a NaN.
        is_broken = checksum == "nan" or (truth / f"nan-{attempt}").exists()
        checksum = "nan" if is_broken else hashlib.sha256(f"{checksum} {step}".encode()).hexdigest()
        report.step(step, loss=float("nan") if is_broken else 1 / step)
        if step % STEPS_BETWEEN_SAVES == 0:
            save()
    report.train_end(step)
    note("done", step=step, checksum=checksum)
