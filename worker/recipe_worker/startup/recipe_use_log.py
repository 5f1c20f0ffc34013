"""Notes which of the project's files a pipeline's stage uses, so that other edits do not make it run again.

It sees Python's audit events and `os.stat`. Each line is written at once, so a killed process loses none.
"""

import _thread
import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VARIABLE = "RECIPE_USE_LOG"
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_EVENTS = frozenset(("open", "import", "os.listdir", "os.scandir", "os.stat", "os.mkdir", "os.rename", *_STARTS))
# These modules start programs and open files on behalf of their caller.
_GO_BETWEENS = ("subprocess", "os", "asyncio", "pathlib")
# These start programs that ask about the machine or compile kernels, and that read nothing of the project.
_HARMLESS_STARTERS = ("platform", "ctypes", "uuid", "torch", "triton", "numpy")


def install() -> None:
    if VARIABLE in os.environ and hasattr(sys, "addaudithook"):
        log = _Log(**json.loads(os.environ[VARIABLE]))
        sys.addaudithook(log.hear)
        sys.meta_path.insert(0, log)
        for name in ("stat", "lstat"):
            setattr(os, name, _HeardStat(name, log))


class _HeardStat:
    """`os.stat` raises no event, and `exists`, `getsize` and a glob's fixed names all rest on it.

    It is no function, because one would turn into a method where pathlib keeps it in a class.
    """

    def __init__(self, name: str, log: "_Log") -> None:
        self.__name__, self.__module__, self.real, self.log = name, "os", getattr(os, name), log
        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if self.real in abilities:
                abilities.add(self)

    def __call__(self, path: "Any", **options: "Any") -> "Any":
        if options.get("dir_fd") is None:
            self.log.hear("os.stat", (path,))
        return self.real(path, **options)

    def __reduce__(self) -> str:
        return self.__name__


def _inside(path: str, folder: str) -> "str | None":
    if path == folder:
        return "."
    return path[len(folder) + 1 :] if path.startswith(folder + os.sep) else None


def _is_own_module(path: str) -> bool:
    """Whether it is code that belongs to no installed package. Generated kernels do not lie on Python's path."""
    if not path.endswith(".py") or "-packages/" in path:
        return False
    return any(_inside(path, os.path.realpath(folder)) for folder in sys.path if isinstance(folder, str))


def _callers() -> "list[str]":
    """The top-level packages of the frames that caused the event, innermost first."""
    names, frame = [], sys._getframe().f_back
    while frame:
        if frame.f_globals is not globals():
            names.append(str(frame.f_globals.get("__name__")).partition(".")[0])
        frame = frame.f_back
    return names


def _first_caller() -> str:
    return next((name for name in _callers() if name not in _GO_BETWEENS), "")


class _Log:
    def __init__(self, file: str, copy: str, project: str, runs: str) -> None:
        self.file, self.copy, self.project = file, os.path.realpath(copy), os.path.realpath(project)
        # The run's own folder and Python's environment may lie inside the project.
        own = (
            file.rpartition("/attempts/")[0],
            sys.prefix,
            sys.base_prefix,
            os.path.dirname(os.path.dirname(__file__)),
        )
        folders = [os.path.realpath(path) for path in own]
        self.skipped = [folder for folder in folders if _inside(self.project, folder) is None]
        self.runs = os.path.realpath(runs)
        self.busy: set[int] = set()
        self.seen: set[object] = set()
        self.written: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Finds nothing. `importlib.import_module` and `importlib.util.find_spec` ask here, and raise no event."""
        self.hear("import", (name, None))

    def hear(self, event: str, arguments: "tuple[object, ...]") -> None:
        # Noting a file asks about files too.
        if event not in _EVENTS or _thread.get_ident() in self.busy:
            return
        self.busy.add(_thread.get_ident())
        try:
            self._sort(event, arguments)
        except (OSError, TypeError, ValueError):
            # What could not be noted is not known, and the program must not fail for it.
            self._note("start", "unknown")
        finally:
            self.busy.discard(_thread.get_ident())

    def _sort(self, event: str, arguments: "tuple[object, ...]") -> None:
        if event == "import":
            self._note("import", str(arguments[0]).rpartition(".")[2])
            self._note_path("read", arguments[1])
        elif event == "open":
            flags = arguments[2] if isinstance(arguments[2], int) else 0
            self._note_path("write" if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) else "read", arguments[0])
        elif event == "os.stat":
            self._note_path("probe", arguments[0])
        elif event in ("os.mkdir", "os.rename"):
            self._note_path("make", arguments[1 if event == "os.rename" else 0])
        elif event in _STARTS:
            if _first_caller() not in _HARMLESS_STARTERS:
                program = arguments[1 if event == "os.spawn" else 0]
                self._note("start", os.fsdecode(program) if isinstance(program, (str, bytes)) else str(program))
        # The search for a module lists folders too, and is noted by the module's name.
        elif not _callers()[0].startswith(("importlib", "_frozen_importlib")):
            self._note_path("list", "." if arguments[0] is None else arguments[0])

    def _note_path(self, kind: str, given: object) -> None:
        if not isinstance(given, (str, bytes, os.PathLike)):
            return
        path = os.path.abspath(os.fsdecode(given))
        if (kind, path) in self.seen or path == self.file:
            return
        self.seen.add((kind, path))
        folder, name = os.path.split(path)
        if os.path.basename(folder) == "__pycache__":  # A cached import opens only the .pyc.
            kind, path = "read", os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")
        if _inside(path, self.copy) is None and any(_inside(path, skipped) for skipped in self.skipped):
            return
        real = os.path.realpath(path)
        if real in self.written:
            return
        if kind == "write":
            self.written.add(real)
        in_copy = [_inside(each, self.copy) for each in (path, real)]
        if kind not in ("write", "make"):
            for inside in filter(None, in_copy):
                self._note("list" if kind == "list" else "read", inside)
        if in_copy[1] is None and not any(_inside(real, skipped) for skipped in self.skipped):
            self._note_unrecorded(kind, real, in_copy[0] or _inside(real, self.project) or _inside(path, self.project))

    def _note_unrecorded(self, kind: str, real: str, name: "str | None") -> None:
        # Other runs' folders change all the time, and the worker reads their records to find a checkpoint.
        if _inside(real, self.runs) and (kind != "read" or _first_caller() == "recipe_worker"):
            return
        name = name or (real if kind == "read" and _is_own_module(real) else None)
        if name and kind in ("write", "make"):
            self._note("wrote", name)
        elif name and kind == "probe" and os.path.isdir(real):
            self._note("probed", name, "folder")
        elif name:
            stats = os.stat(real) if os.path.exists(real) else None
            stamp = f"{stats.st_size} {stats.st_mtime_ns}" if stats else "absent"
            self._note("probed" if kind == "probe" else "unrecorded", name, stamp)

    def _note(self, *use: str) -> None:
        if use in self.seen:
            return
        self.seen.add(use)
        # It is opened each time, since a program may close descriptors that it does not know.
        try:
            descriptor = os.open(self.file, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, (json.dumps(use) + "\n").encode())
            finally:
                os.close(descriptor)
        except OSError:
            # Without its log, all of a stage's code counts. Part of a log would pass for the whole.
            if os.access(self.file, os.W_OK):
                os.truncate(self.file, 0)
