"""Removes the checkpoints that a new one replaces, but only once the new one is known to be good."""

import contextlib
import time
from concurrent.futures import Future, ThreadPoolExecutor

from recipe_worker.events import write_failure
from recipe_worker.job import Job
from recipe_worker.train.checkpoints import folder
from recipe_worker.train.checkpoints.folder import Checkpoint

PATIENCE_SECONDS = 10.0
_POLL_SECONDS = 0.02


class Pruner:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._events = job.attempt_dir / "events/rank-0.jsonl"
        # The supervisor keeps here the offset in the event file up to which every callback has passed.
        self._judged = job.attempt_dir / "judged"
        # This tells checkpointLayout that there are more checkpoints than the top k on purpose.
        self._unpruned = job.attempt_dir / "unpruned"
        self._background = ThreadPoolExecutor(1)
        self._pruning: Future[None] | None = None

    def events_size(self) -> int:
        return self._events.stat().st_size if self._events.exists() else 0

    def prune(self, newest: Checkpoint, surplus: list[Checkpoint], events_before: int) -> None:
        """`events_before` is the event file's size before `newest` was reported. This never waits for a verdict."""
        if not surplus:
            return
        if newest.metadata.get("diverged"):
            self._keep("a loss was not finite")
        elif self._judged.exists():
            self._pruning = self._background.submit(self._remove_once_judged, surplus, self._report_end(events_before))
        else:
            self._remove(surplus)

    def wait(self) -> None:
        if self._pruning:
            self._pruning.result()

    def _report_end(self, start: int) -> int:
        """Where the last checkpoint event after `start` ends. Steps may follow it while a save is in the background."""
        end = 0
        with contextlib.suppress(FileNotFoundError), self._events.open("rb") as file:
            file.seek(start)
            for line in file:
                start += len(line)
                end = start if line.startswith(b'{"type":"checkpoint"') else end
        return end

    def _remove_once_judged(self, surplus: list[Checkpoint], offset: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError, ValueError):
                if int(self._judged.read_bytes()) >= offset:
                    break
            time.sleep(_POLL_SECONDS)
        else:
            return self._keep("the callbacks have not passed the newest one yet")
        self._remove(surplus)

    def _remove(self, surplus: list[Checkpoint]) -> None:
        try:
            for checkpoint in surplus:
                folder.remove(checkpoint.path)
            if self._unpruned.exists():
                self._unpruned.unlink()
        except OSError as error:
            raise write_failure(surplus[0].path.parent, error) from error

    def _keep(self, reason: str) -> None:
        if self._unpruned.exists():
            return
        self._job.notice(f"the older checkpoints are kept, because {reason}")
        try:
            self._unpruned.touch()
        except OSError as error:
            raise write_failure(self._unpruned, error) from error
