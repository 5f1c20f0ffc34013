"""The worker's part in `recipe rehearse`. It interrupts itself, since a signal from outside would miss the step.

RECIPE_REHEARSAL holds the schedule, as in `steps=12` or `preempt=5,kill=9,end=12`. Without it, nothing here acts.
"""

import functools
import os
import signal
import time
from typing import Any

from recipe_worker.events import read_events
from recipe_worker.job import Job

_PATIENCE_SECONDS = 60

_reported: set[int] = set()
_preempted = False


@functools.cache
def _schedule() -> dict[str, int]:
    pairs = (pair.split("=") for pair in os.environ.get("RECIPE_REHEARSAL", "").split(",") if pair)
    return {name: int(step) for name, step in pairs}


def is_on() -> bool:
    return bool(_schedule())


def watch_data() -> None:
    """To be called before the first batch is loaded."""
    if is_on():
        from recipe_worker.rehearsal import fingerprints

        fingerprints.watch_data_loaders()


def step_fields() -> dict[str, Any]:
    """What a step event holds in a rehearsal, beside its usual fields."""
    if not is_on():
        return {}
    from recipe_worker.rehearsal import fingerprints

    return {"fingerprints": {"batch": fingerprints.of_last_batch(), "generators": fingerprints.of_generators()}}


def preempt_if_due(job: Job, step: int) -> None:
    """Every rank sends itself the signal that a scheduler would send."""
    global _preempted
    if job.attempt == 0 and not _preempted and _is_due("preempt", step):
        _preempted = True
        signal.raise_signal(signal.SIGTERM)


def kill_if_due(job: Job, step: int, max_steps: int | None) -> None:
    """Every rank dies at this step, once rank 0 has reported it.

    The last step ends this way too, so that the program never evaluates or publishes a rehearsal's model.
    """
    if not is_on():
        return
    _reported.add(step)
    if _is_due("steps", len(_reported)) or _is_due("end", step) or step == max_steps:
        _die(job, "end", f"`recipe rehearse` ended it after step {step}")
    if _is_due("kill", step) and not any("kill" in _kills(job, attempt) for attempt in range(job.attempt)):
        _die(job, "kill", f"`recipe rehearse` killed it after step {step}")


def _is_due(name: str, reached: int) -> bool:
    return name in _schedule() and reached >= _schedule()[name]


def _kills(job: Job, attempt: int) -> list[str]:
    events = read_events(job.run_dir / f"attempts/{attempt}/events/rank-0.jsonl", "error")
    return [event["rehearsal"] for event in events if "rehearsal" in event]


def _die(job: Job, purpose: str, message: str) -> None:
    if job.rank == 0:  # The event tells this kill from a real one, such as for lack of memory.
        job.report("error", rank=0, message=message, traceback="", rehearsal=purpose)
    else:  # Were this rank to die first, rank 0 would be ended before it had reported the step.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _kills(job, job.attempt) and time.monotonic() < deadline:
            time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)
