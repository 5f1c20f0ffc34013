"""Keeps the processes of a PyTorch DataLoader alive when a stop signal is sent to every process of a job.

Slurm does that on preemption. PyTorch raises an error in the training process as soon as one of its loader
processes dies, so the program would never get to save. A loader process therefore blocks the stop signals, and
ends when the process that started it says so or is gone. Ignoring the signals would not do: PyTorch sets its own
handler of TERM, and relies on TERM to end a loader process that is stuck.

This module is imported before the program is. It uses only built-in modules, so that it costs little time and
does not hide a `signal.py` of the program's.
"""

import _signal
import _thread
import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PATCHED_MODULE = "multiprocessing.process"
_LOADER_MODULE = "torch.utils.data._utils.worker"
_OWNER_CHECK_SECONDS = 0.2
_installed = False


def install() -> None:
    """Patches multiprocessing now if the program has imported it, and otherwise when it does."""
    global _installed
    # macOS cannot tell who sent a signal, and Python before 3.8 cannot tell whether a process's owner is alive.
    if _installed or not hasattr(_signal, "sigtimedwait") or sys.hexversion < 0x03080000:
        return
    _installed = True
    if _PATCHED_MODULE in sys.modules:
        _patch(sys.modules[_PATCHED_MODULE].BaseProcess)
    else:
        sys.meta_path.insert(0, _PatchOnImport())


class _PatchOnImport:
    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        if name != _PATCHED_MODULE:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_patch(module: "Any") -> None:
                execute(module)
                _patch(module.BaseProcess)

            spec.loader.exec_module = execute_and_patch
        return spec


class _InstallWhenUnpickled:
    """Takes the guard to a spawned process even if the program has changed PYTHONPATH."""

    def __reduce__(self) -> "Any":
        return install, ()


def _patch(process_class: "Any") -> None:
    start, bootstrap = process_class.start, process_class._bootstrap

    def guarded_start(process: "Any") -> None:
        method, is_loader = _start_method(process), _is_loader(process)
        # A fork server must survive too, and any process may be the one that starts it.
        if not is_loader and method != "forkserver":
            return start(process)
        if method != "fork":
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # Starting it unblocks TERM, so it must not happen below.
        process._recipe_guard = _InstallWhenUnpickled()
        # The new process inherits the mask, which protects it from its first moment.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _blocked_signals())
        try:
            start(process)
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        if is_loader:
            import weakref

            popen: Any = weakref.proxy(process._popen)
            popen.terminate = lambda: popen._send_signal(_end_signal())

    def guarded_bootstrap(process: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if _is_loader(process):
            _signal.pthread_sigmask(_signal.SIG_BLOCK, _blocked_signals())
            _thread.start_new_thread(_obey_owner, (process._parent_pid, _start_method(process)))
        elif hasattr(process, "_recipe_guard"):
            _signal.pthread_sigmask(_signal.SIG_UNBLOCK, _blocked_signals())
        return bootstrap(process, *args, **kwargs)

    process_class.start, process_class._bootstrap = guarded_start, guarded_bootstrap


def _obey_owner(owner: int, start_method: str) -> None:
    """Ends this loader process when its owner says so or is gone."""
    while True:
        received = _signal.sigtimedwait(_blocked_signals(), _OWNER_CHECK_SECONDS)
        told_to_end = received and received.si_pid == owner and received.si_signo in (_signal.SIGTERM, _end_signal())
        if told_to_end or not _is_owner_alive(owner, start_method):
            os._exit(0)


def _is_owner_alive(owner: int, start_method: str) -> bool:
    if start_method != "forkserver":
        return os.getppid() == owner
    parent = sys.modules[_PATCHED_MODULE].parent_process()  # None until the process has finished starting.
    return parent is None or parent.is_alive()


def _is_loader(process: "Any") -> bool:
    return getattr(getattr(process, "_target", None), "__module__", None) == _LOADER_MODULE


def _start_method(process: "Any") -> str:
    return getattr(process, "_start_method", None) or sys.modules["multiprocessing"].get_start_method()


def _blocked_signals() -> "set[int]":
    warning = getattr(_signal, "SIG" + os.environ.get("RECIPE_SIGNAL", "USR1"))
    return {_signal.SIGTERM, _signal.SIGINT, warning, _end_signal()}


def _end_signal() -> int:
    """What `terminate()` sends to a loader process. A TERM would be lost if Slurm's TERM were still pending."""
    return _signal.SIGRTMIN + 5
