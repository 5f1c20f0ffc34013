"""Requests to stop, which arrive as signals."""

import atexit
import functools
import os
import signal
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any

from recipe_worker.job import process_group

STOPPED_EXIT_CODE = 75

_received: signal.Signals | None = None
_asked = False
_displaced: dict[int, Any] = {}
_forking = threading.local()


def listen(chain: bool = True) -> None:
    """Turns the stop signals into a flag. With `chain`, a handler that the program had set still runs."""
    if threading.current_thread() is not threading.main_thread():
        return
    warning = signal.Signals["SIG" + os.environ.get("RECIPE_SIGNAL", "USR1")]
    for number in (signal.SIGTERM, signal.SIGINT, warning):
        previous = signal.signal(number, _on_signal)
        if not chain:
            _displaced.pop(number, None)
        elif callable(previous) and previous not in (_on_signal, signal.default_int_handler):
            _displaced[number] = previous


def received() -> str | None:
    """The first stop signal that this process got."""
    return _received.name if _received else None


def agreed() -> str | None:
    """The stop signal that any rank got. A collective, where torch.distributed is up."""
    global _asked
    _asked, dist = True, process_group()
    if dist is None or dist.get_world_size() == 1:
        return received()
    import torch

    # The CPU where the group allows it, since reading a GPU's answer waits for all its queued work.
    on_cpu = "cpu:" in dist.get_backend_config()
    number = torch.tensor(int(_received or 0), device="cpu" if on_cpu else f"cuda:{_own_gpu()}")
    dist.all_reduce(number, op=dist.ReduceOp.MAX)
    return signal.Signals(int(number)).name if number else None


@functools.cache
def _own_gpu() -> int:
    """This rank's GPU. A program that never calls `set_device` leaves the current one at 0 on every rank.

    It is chosen once, since NCCL hangs if one rank moves to another device.
    """
    import torch

    used = [torch.cuda.memory_allocated(index) for index in range(torch.cuda.device_count())]
    if any(used):
        return used.index(max(used))
    rank = int(os.environ.get("LOCAL_RANK") or torch.distributed.get_rank())
    return torch.cuda.current_device() or rank % len(used)


def note_own_handler(attempt_dir: Path) -> None:
    """Tells a cluster's job that the program handles the warning itself, so that its exit 0 may be a stop."""
    name = os.environ.get("RECIPE_IGNORED_SIGNAL")
    if name and callable(signal.getsignal(signal.Signals["SIG" + name])):
        (attempt_dir / "handles-warning").touch()


def _on_signal(number: int, frame: FrameType | None) -> None:
    global _received
    _received = _received or signal.Signals(number)
    if number in _displaced:
        _displaced[number](number, frame)
    if "RANK" not in os.environ and not _asked and process_group() is None:
        _pass_on_to_ranks(number)


def _pass_on_to_ranks(number: int) -> None:
    """For a parent that trains nothing itself. Its daemons are helpers, such as a data loader's, and not ranks."""
    multiprocessing = sys.modules.get("multiprocessing")
    for child in multiprocessing.active_children() if multiprocessing else []:
        if not child.daemon:
            os.kill(child.pid, number)


def _hold_term() -> None:
    """Until a forked child has handed TERM back, it would swallow one."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release_term() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _hand_back_in_child() -> None:
    """A forked helper, such as a pool's worker, is ended with TERM and must not outlive that."""
    if signal.getsignal(signal.SIGTERM) is _on_signal:
        signal.signal(signal.SIGTERM, _displaced.get(signal.SIGTERM, signal.SIG_DFL))
    _release_term()


def _ignore_while_exiting() -> None:
    """Python drops its handlers as it exits, and Slurm's second TERM would then kill a rank that had saved."""
    for number in signal.valid_signals():
        if signal.getsignal(number) is _on_signal:
            signal.signal(number, signal.SIG_IGN)


os.register_at_fork(before=_hold_term, after_in_parent=_release_term, after_in_child=_hand_back_in_child)
atexit.register(_ignore_while_exiting)
