"""Starts a command, and explains the failures that the system reports misleadingly."""

import codecs
import errno
import os
from typing import NoReturn

from recipe_worker.errors import UserError


def become(argv: list[str]) -> NoReturn:
    """Replaces this process with the command."""
    name = argv[0]
    first_line = _first_line(name)
    # This is checked first because `#!/usr/bin/env bash` would start, and only then fail to find "bash\r".
    if _interpreter(first_line).endswith("\r"):
        raise UserError(
            f"task: cannot run {name}: it has Windows line ends (CRLF). Convert them with `dos2unix {name}`, "
            "or save the file with LF line ends"
        )
    try:
        os.execvp(name, argv)
    except OSError as error:
        raise UserError(f"task: cannot run {name}: {_explain(error, name, first_line)}") from error


def _explain(error: OSError, name: str, first_line: bytes) -> str:
    if error.errno == errno.ENOENT and first_line.startswith(b"#!"):
        missing = f"its first line names the interpreter {_interpreter(first_line)}, which this machine does not have"
        return f"{missing}. Install it, or correct that line"
    if error.errno == errno.ENOEXEC and first_line.startswith(codecs.BOM_UTF8):
        return "it starts with a byte order mark (BOM), which hides its #! line. Save it as UTF-8 without a BOM"
    if error.errno == errno.ENOEXEC:
        return "it is not a program for this machine. If it is a script, start it with a line such as #!/bin/sh"
    if error.errno == errno.EACCES and os.path.isfile(name) and not os.access(name, os.X_OK):
        return f"{error.strerror}. Make it executable with `chmod +x {name}`"
    return str(error.strerror)


def _first_line(name: str) -> bytes:
    """The first line of the file that the command names, or nothing if there is none to read."""
    paths = [name] if os.sep in name else [os.path.join(folder, name) for folder in os.get_exec_path()]
    for path in paths:
        if os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK):
            with open(path, "rb") as file:
                return file.readline(256)
    return b""


def _interpreter(first_line: bytes) -> str:
    """The program that a `#!` line asks for, directly or through `env`. A carriage return is part of its name."""
    if not first_line.startswith(b"#!"):
        return ""
    line = os.fsdecode(first_line[2:]).removesuffix("\n").replace("\t", " ")
    program, _, argument = line.strip(" ").partition(" ")
    through_env = program.endswith("/env") and os.path.exists(program) and not argument.startswith("-")
    return argument if through_env else program
