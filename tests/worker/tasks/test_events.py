import json
import subprocess

import pytest

from recipe_worker.events import read_events


def test_damaged_lines_are_skipped_and_whole_ones_kept(tmp_path):
    def line(name):
        return json.dumps({"type": "checkpoint", "name": name}).encode()

    damaged = [line("torn")[:-4], b'["checkpoint"]', b'{"typo":"checkpoint"}', b'{"type":"checkpoint"}']
    damaged += [line("bytes").replace(b"y", b"\xff"), b'{"type":"checkpoint","name":{"$float":[]}}']
    path = tmp_path / "rank-0.jsonl"
    path.write_bytes(b"\n".join([line("first"), *damaged, b"\0" * 9 + line("after zeros"), line("last"), line("open")]))
    assert [event["name"] for event in read_events(path, "checkpoint")] == ["first", "after zeros", "last"]


@pytest.mark.parametrize("rank", ["0", "1"])
@pytest.mark.parametrize("call", ["step(2)", "should_stop()", "checkpoint(2, 'work.py')", "check('a', False)"])
def test_a_worker_whose_run_has_a_later_attempt_exits_without_writing(run, call, rank):
    source = f"""
        import os
        from recipe_worker import Reporter
        def main(config):
            Reporter().step(1)
            os.mkdir(config["next"])
            try:
                Reporter().{call}
            finally:
                open("saved", "w")
    """
    run.function(source, {"next": "${run:dir}/attempts/1"}).finish(code=1, RANK=rank)
    assert run.stderr == "error: attempt 1 of this run has started, so attempt 0 ends here\n"
    assert [event["step"] for event in run.events(rank=rank)] == ([1] if rank == "0" else [])
    assert not (run.project / "saved").exists()


def test_a_worker_that_outlives_its_exit_record_ends_at_its_next_report(run):
    source = """
        from recipe_worker import Reporter
        def main(config):
            open(config["record"], "w")
            Reporter().step(1)
    """
    run.function(source, {"record": "${run:dir}/attempts/0/exit.json"}).finish(code=1)
    assert run.stderr == "error: its end has been recorded, so attempt 0 ends here\n"


def test_a_secret_is_masked_in_every_field(run):
    source = """
        from recipe_worker import Reporter
        def main(config):
            token, reporter = config["token"], Reporter()
            url = f"https://{token}@host"
            reporter.train_start(resumed_from=url, checkpoints={"dir": url}, device=token, more={token: [token]})
            reporter.check("auth " + token, True, token)
            reporter.checkpoint(1, "work.py", note=token)
            reporter.train_end(1, token)
    """
    run.function(source, {"token": "${secret:TOKEN}"}).finish(TOKEN="hunter2")
    assert run.events("check")[0]["name"] == "auth ***"
    assert len(run.events()) == 4 and "hunter2" not in run.written()


def test_a_secret_is_masked_when_it_is_stripped_escaped_or_quoted(run):
    source = """
        import json
        from urllib.parse import quote, quote_plus
        from recipe_worker import Reporter
        def main(config):
            for token in (config["token"], config["token"].strip()):
                for form in (token, json.dumps(token), quote(token), quote_plus(token), token.encode()):
                    Reporter().notice(form)
    """
    run.function(source, {"token": "${secret:TOKEN}"}).finish(TOKEN='hunter2 /"é\n')
    assert [event["message"] for event in run.events("notice")] == ["***", '"***"', "***", "***", "b'***'"] * 2


def test_only_a_checkpoint_outside_the_run_folder_is_reported_with_its_time(run, tmp_path_factory):
    source = """
        import os, pathlib
        from recipe_worker import Reporter
        def main(config):
            for folder in config["folders"]:
                path = pathlib.Path(folder, "last.pt")
                path.write_text("weights")
                os.utime(path, (1000, 1000))
                Reporter().checkpoint(1, path)
    """
    run.function(source, {"folders": ["${run:dir}", str(tmp_path_factory.mktemp("out"))]}).finish()
    assert [event.get("modified") for event in run.events("checkpoint")] == [None, 1000]


@pytest.mark.parametrize("secret", ["f", "r", "1"])
def test_a_short_secret_does_not_spoil_what_recipe_reads_back(run, secret):
    source = """
        from recipe_worker import Reporter
        def main(config):
            open("first1", "w").write("weights")
            Reporter().train_start(optimizer_groups=[{"lr": 1}], dtypes={"parameters": ["bf16"]})
            Reporter().step(1, loss=float("inf"))
            Reporter().checkpoint(1, "first1")
            Reporter().train_end(1)
    """
    run.function(source, {"token": "${secret:TOKEN}"}).finish(TOKEN=secret)
    start, step, _, end = run.events()
    assert (start["optimizer_groups"], start["dtypes"]) == ([{"lr": 1}], {"parameters": ["bf16"]})
    assert (step["step"], step["loss"], end["reason"]) == (1, {"$float": "inf"}, "finished")
    asks = "from recipe_worker import Reporter\ndef main(config): print(Reporter().last_checkpoint)"
    assert run.function(asks).finish().stdout == f"{run.project}/first1\n"


def test_a_full_disk_still_has_room_for_the_event_that_says_so(run):
    run.dir.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128k", "tmpfs", run.dir], capture_output=True).returncode:
        pytest.skip("this user may not mount a small disk")
    try:
        run.function("from recipe_worker import Reporter\ndef main(config):\n while True: Reporter().step(1)")
        assert run.finish(code=1).error.endswith("The disk is full: free some space, then resume the run")
    finally:
        subprocess.run(["umount", run.dir], check=True)
