import pytest


@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [
        (b"#!/bin/sh\r\necho hi\r\n", 0o755, "it has Windows line ends (CRLF). Convert them with `dos2unix ./t.sh`"),
        (b"#!/usr/bin/env sh\r\necho hi\r\n", 0o755, "it has Windows line ends (CRLF)"),
        (b"\xef\xbb\xbf#!/bin/sh\necho hi\n", 0o755, "it starts with a byte order mark"),
        (b"#!/no/such/shell -e\n", 0o755, "its first line names the interpreter /no/such/shell, which this machine"),
        (b"echo hi\n", 0o755, "it is not a program for this machine. If it is a script, start it with a line"),
        (b"#!/bin/sh\n", 0o644, "Permission denied. Make it executable with `chmod +x ./t.sh`"),
    ],
)
def test_a_script_that_cannot_start_is_explained(run, text, mode, cause):
    (run.project / "t.sh").write_bytes(text)
    (run.project / "t.sh").chmod(mode)
    run.plan({"kind": "command", "argv": ["./t.sh"]}).finish(code=1)
    assert run.error.startswith(f"task: cannot run ./t.sh: {cause}")
