"""Notes which of the project's files a pipeline's stage uses, so that other edits do not make it run again.

It sees what goes through Python's audit events. Each line is written at once, so a killed process loses none.
"""

import json
import os
import sys

VARIABLE = "RECIPE_USE_LOG"
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_EVENTS = frozenset(("open", "import", "os.listdir", "os.scandir", *_STARTS))
# These modules start programs on behalf of their caller.
_GO_BETWEENS = ("subprocess", "os", "asyncio")
# These start programs that ask about the machine or compile kernels, and that read nothing of the project.
_HARMLESS_STARTERS = ("platform", "ctypes", "uuid", "torch", "triton", "numpy")


def install() -> None:
    if VARIABLE in os.environ and hasattr(sys, "addaudithook"):
        log = _Log(**json.loads(os.environ[VARIABLE]))
        sys.addaudithook(log.hear)
        sys.meta_path.insert(0, log)


def _inside(path: str, folder: str) -> "str | None":
    if path == folder:
        return "."
    return path[len(folder) + 1 :] if path.startswith(folder + os.sep) else None


def _callers() -> "list[str]":
    """The top-level packages of the frames that caused the event, innermost first."""
    names, frame = [], sys._getframe().f_back
    while frame:
        if frame.f_globals is not globals():
            names.append(str(frame.f_globals.get("__name__")).partition(".")[0])
        frame = frame.f_back
    return names


class _Log:
    def __init__(self, file: str, copy: str, project: str, runs: str) -> None:
        self.file, self.copy, self.project = file, os.path.realpath(copy), os.path.realpath(project)
        # Other runs and Python's own environment may lie inside the project.
        folders = [os.path.realpath(path) for path in (runs, sys.prefix, os.path.dirname(os.path.dirname(__file__)))]
        self.skipped = [folder for folder in folders if _inside(self.project, folder) is None]
        self.seen: set[object] = set()
        self.written: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Finds nothing. `importlib.import_module` and `importlib.util.find_spec` ask here, and raise no event."""
        self.hear("import", (name, None))

    def hear(self, event: str, arguments: "tuple[object, ...]") -> None:
        if event not in _EVENTS:
            return
        try:
            self._sort(event, arguments)
        except (OSError, TypeError, ValueError):
            # What could not be noted is not known, and the program must not fail for it.
            self._note("start", "unknown")

    def _sort(self, event: str, arguments: "tuple[object, ...]") -> None:
        if event == "import":
            self._note("import", str(arguments[0]).rpartition(".")[2])
            self._note_path("read", arguments[1])
        elif event == "open":
            flags = arguments[2] if isinstance(arguments[2], int) else 0
            self._note_path("write" if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) else "read", arguments[0])
        elif event in _STARTS:
            caller = next((name for name in _callers() if name not in _GO_BETWEENS), "")
            if caller not in _HARMLESS_STARTERS:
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
        if kind == "write":
            self.written.add(real)
        if real in self.written:
            return
        in_copy = [_inside(each, self.copy) for each in (path, real)]
        for inside in filter(None, in_copy):
            self._note(kind, inside)
        if in_copy[1] is not None or any(_inside(real, skipped) for skipped in self.skipped):
            return
        relative = in_copy[0] or _inside(real, self.project) or _inside(path, self.project)
        if relative:
            stats = os.stat(real) if os.path.exists(real) else None
            self._note("unrecorded", relative, f"{stats.st_size} {stats.st_mtime_ns}" if stats else "absent")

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
