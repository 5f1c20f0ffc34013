import os
import signal

import pytest

from recipe_worker import Reporter

LOOP = """
    import itertools, time
    from recipe_worker import Reporter
    def main(config):
        reporter = Reporter()
        reporter.train_start()
        for step in itertools.count(1):
            reporter.step(step, loss=1 / step)
            if reporter.should_stop():
                break
            time.sleep(0.01)
"""
SAVE = """
    from pathlib import Path
    from recipe_worker import Reporter
    def main(config):
        for step, name in enumerate(config["save"]):
            path = Path(config["dir"], name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("weights")
            if config["report"]:
                Reporter().checkpoint(step, path.parent if "/" in name else path, resumable="weights" not in name)
        return [config["last"], Reporter().last_checkpoint]
"""


def save(run, *names, report=True, code=0):
    config = {"dir": "${run:dir}/checkpoints", "save": names, "report": report, "last": "${run:last_checkpoint}"}
    run.function(SAVE, config).finish(code=code)
    if code == 0:
        late, direct = run.result
        assert late == direct
        return late and os.path.relpath(late, run.dir / "checkpoints")


def test_outside_recipe_a_reporter_does_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)
    reporter = Reporter()
    reporter.train_start(object(), object())
    reporter.step(1, loss=1.0)
    reporter.checkpoint(1, "missing")
    reporter.check("fine", False)
    reporter.train_end(1)
    assert (reporter.should_stop(), reporter.last_checkpoint, os.listdir()) == (False, None, [])
    assert signal.getsignal(signal.SIGTERM) is handler


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR2"])
def test_a_stop_signal_ends_the_loop_with_its_name_and_exit_75(run, name):
    process = run.function(LOOP).start(RECIPE_SIGNAL="USR2")
    run.wait_for("step")
    process.send_signal(signal.Signals[name])
    run.finish(process, code=75)
    *_, step, end = run.events()
    assert (end["type"], end["step"], end["reason"]) == ("train_end", step["step"], name)


def test_a_stop_signal_that_comes_while_python_exits_changes_nothing(run):
    source = """
        import os
        from recipe_worker import Reporter
        class Late:
            def __del__(self, kill=os.kill, pid=os.getpid()): kill(pid, 15)
        late = Late()
        def main(config): Reporter().train_end(1, "SIGTERM")
    """
    run.function(source).finish(code=75)


def test_a_step_takes_a_schedulers_list_of_rates_and_refuses_at_the_call_what_is_no_number(run):
    source = """
        import numpy
        from recipe_worker import Reporter
        def main(config):
            Reporter().step(1, loss=numpy.ones(1), lr=[0.1, 0.2])
            Reporter().step(2, loss=numpy.ones(2))
    """
    run.function(source).finish(code=1)
    assert [(event["loss"], event["lr"]) for event in run.events("step")] == [(1.0, 0.1)]
    assert run.error == "TypeError: loss must be one number, and is array([1., 1.])"


def test_a_parent_passes_the_request_on_to_the_ranks_that_it_spawned(run):
    parent = """
    if __name__ == "__main__":
        import multiprocessing
        Reporter()
        rank = multiprocessing.get_context("spawn").Process(target=main, args=[{}])
        rank.start()
        print("started")
        rank.join()
    """
    source = LOOP + "        reporter.train_end(step)\n" + parent
    process = run.script(source, launcher={"mode": "node"}).start()
    process.stdout.readline()
    run.wait_for("step")
    process.terminate()
    run.finish(process, code=75)
    assert run.events("train_end")[0]["reason"] == "SIGTERM"


def test_a_signal_in_the_last_step_leaves_the_run_finished_and_still_reaches_the_programs_handler(run):
    source = """
        import signal
        from recipe_worker import Reporter
        def main(config):
            got = []
            signal.signal(signal.SIGTERM, lambda *_: got.append(1))
            reporter = Reporter()
            reporter.train_start(max_steps=1)
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)
            assert reporter.should_stop()
            reporter.train_end(1)
            return got
    """
    run.function(source).finish()
    assert (run.events("train_end")[0]["reason"], run.result) == ("finished", [1, 1])


def test_a_forked_helper_can_be_terminated_from_its_first_moment(run):
    source = """
        import multiprocessing, time
        from recipe_worker import Reporter
        def main(config):
            Reporter()
            for _ in range(20):
                helper = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
                helper.start()
                helper.terminate()
                helper.join()
                assert helper.exitcode == -15
    """
    assert run.function(source).finish().events() == []


def test_other_ranks_write_only_their_failures_and_a_failed_check_ends_the_job(run):
    source = """
        from recipe_worker import Reporter
        def main(config):
            Reporter().step(1, loss=2.0)
            Reporter().check("shapes", True)
            Reporter().check("tokens", False, "3 are out of range")
            print("went on")
    """
    run.function(source).finish(code=1, RANK="1")
    assert run.events() == [] and run.stdout == ""
    assert [(event["type"], event["message"]) for event in run.events(rank=1)] == [
        ("check", "3 are out of range"),
        ("error", "the check tokens failed: 3 are out of range"),
    ]


def test_the_last_checkpoint_is_the_newest_whole_one_that_can_be_resumed(run):
    assert save(run, "1.pt", "2/shard", "3.pt", "weights.pt") is None
    assert save(run) == "3.pt"
    (run.dir / "checkpoints/3.pt").write_text("cut")
    assert save(run) == "2"
    assert "3.pt" in run.events("notice")[0]["message"]

    run.dir = run.dir.rename(run.dir.with_name("moved"))
    assert save(run) == "2"


def test_a_run_never_starts_over_silently(run):
    save(run, "1.pt")
    (run.dir / "checkpoints/1.pt").write_text("cut")
    save(run, code=1)
    assert run.error.startswith("no checkpoint of this run is whole")
    (run.dir / "checkpoints/1.pt").unlink()
    assert save(run) is None
    assert "starts from the beginning" in run.events("notice")[0]["message"]


def test_for_a_program_that_reports_nothing_it_is_the_newest_in_the_checkpoints_folder(run):
    save(run, "9.pt", "10.pt", "11.pt.tmp", report=False)
    os.utime(run.dir / "checkpoints/9.pt", (1, 1))
    assert save(run) == "10.pt"
