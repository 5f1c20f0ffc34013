import os
import resource
import signal

import pytest

ECHO = "def main(config): return config"


def test_a_function_gets_the_instantiated_config_and_its_result_is_recorded(run):
    config = {"half": {"_target_": "fractions.Fraction", "_args_": [1, 2]}, "lr": 1.0, "cap": {"$float": "-inf"}}
    run.function("def main(config): return [float(config['half']), repr(config['lr']), config['cap']]", config).finish()
    assert run.result == [0.5, "1.0", {"$float": "-inf"}]


def test_a_result_that_holds_itself_or_a_large_array_is_recorded_in_short(run):
    source = """
        import numpy
        def main(config):
            shared = [numpy.ones(2)]
            result = {"weights": numpy.zeros((200, 300)), "twice": [shared, shared]}
            result.update(parent=result, root=result)
            return result
    """
    assert run.function(source).finish().result == {
        "weights": "<ndarray of shape [200, 300]>",
        "twice": [[[1.0, 1.0]], [[1.0, 1.0]]],
        "parent": "...",
        "root": "...",
    }


@pytest.mark.parametrize("reason", ["'no data'", "OSError('no data')"])
def test_an_exit_with_a_reason_is_a_failure_with_that_message(run, reason):
    assert run.function(f"import sys\ndef main(config): sys.exit({reason})").finish(code=1).error == "no data"


def test_a_function_may_be_named_as_an_entry_point_is(run):
    run.write("work.py", ECHO)
    assert run.plan({"kind": "python_function", "target": "work:main"}, {"a": 1}).finish().result == {"a": 1}


def test_a_folder_that_the_standard_library_hides_is_pointed_out(run):
    run.write("code/train.py", ECHO)
    run.plan({"kind": "python_function", "target": "code.train.main"}).finish(code=1)
    assert "code.py here, and not the project's folder code/. Give that an __init__.py" in run.error
    run.write("code/__init__.py", "")
    run.finish()


def test_without_instantiation_a_part_built_later_is_still_named_by_its_path(run):
    source = "from recipe_worker import instantiate\ndef main(config): instantiate(config['a']['b'])"
    run.function(source, {"a": {"b": {"_target_": "fractions.Fraction", "x": 1}}}, instantiate=False).finish(code=1)
    assert run.error.startswith("a.b: calling fractions.Fraction failed: TypeError:")
    assert "Traceback" not in run.stderr


def test_a_function_that_does_not_take_the_config_is_told_so(run):
    run.function("def main(): pass").finish(code=1)
    assert run.error.startswith("task: work.main must take one argument, the config")


def test_with_kwargs_each_top_level_key_is_a_keyword_argument(run):
    run.write("work.py", "def main(*, share, steps, seed=7): print(repr((share, steps, seed)))")
    task = {"kind": "python_function", "target": "work.main", "kwargs": True}
    share = {"_target_": "fractions.Fraction", "numerator": 1, "denominator": 4}
    run.plan(task, {"steps": 3, "share": share}).finish()
    assert run.stdout == "(Fraction(1, 4), 3, 7)\n"
    run.plan(task, {"step": 3, "share": 1}).finish(code=1)
    assert "as keyword arguments: TypeError: main() got an unexpected keyword argument 'step'" in run.error
    run.plan(task, share).finish(code=1)
    assert "cannot have a _target_ at its top level" in run.error


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_generator_is_no_success(run, kind):
    run.function(f"{kind} main(config): yield 1").finish(code=1)
    assert run.error.startswith("task: work.main gave a generator")


def test_late_values_are_filled_as_the_job_starts(run):
    config = {
        "dirs": [
            "${run:dir}/x",
            "${hydra:runtime.output_dir}",
            "${project:dir}",
            "${hydra:runtime.cwd}",
            "${package:dir}",
        ],
        "data": "${cluster:data}",
        "when": "${now:%Y-%m-%d_%H:%M}",
        "count": "${oc.decode:${oc.env:UNSET,1}}",
        "resume": "${run:last_checkpoint}",
        "literal": "\\${run:dir}",
    }
    env = {"RECIPE_PROJECT_DIR": "/p", "RECIPE_PACKAGE_DIR": "/k", "RECIPE_CLUSTER_VARS": '{"data": "/d"}'}
    run.function(ECHO, config).finish(**env, RECIPE_NOW="86400", TZ="UTC")
    assert run.result == {
        "dirs": [f"{run.dir}/x", str(run.dir), "/p", "/p", "/k"],
        "data": "/d",
        "when": "1970-01-02_00:00",
        "count": 1,
        "resume": None,
        "literal": "${run:dir}",
    }


def test_launcher_env_reaches_the_interpreter_itself_and_the_config(run):
    run.write("src/helper.py", "")
    env = {"PYTHONPATH": "${project:dir}/src", "PYTHONHASHSEED": 0, "ON": True, "GROWN": "${oc.env:GROWN}:b"}
    source = "import helper, sys\ndef main(config): return [sys.flags.hash_randomization, *config.values()]"
    run.function(source, {"on": "${oc.env:ON}", "grown": "${oc.env:GROWN}"}, {"env": env}).finish(GROWN="a")
    assert run.result == [0, "true", "a:b"]


def test_an_exception_becomes_an_event_of_its_rank_with_only_the_programs_frames(run):
    run.function("def main(config): raise ValueError('bad')").finish(code=1, RANK="3")
    (event,) = run.events(rank=3)
    assert (event["type"], event["rank"], event["message"]) == ("error", 3, "ValueError: bad")
    assert event["traceback"] == run.stderr
    assert "work.py" in run.stderr and "recipe_worker" not in run.stderr


def test_a_secret_reaches_the_task_and_nothing_that_is_written(run):
    source = """
        from recipe_worker import Reporter
        def main(config):
            assert config["url"] == "https://s3\\\\cret@host"
            Reporter().notice(config["url"])
            Reporter().step(1, **config)
            raise ValueError(config)
    """
    run.function(source, {"url": "https://${secret:TOKEN}@host"}).finish(code=1, TOKEN="s3\\cret")
    assert run.error == "ValueError: {'url': 'https://***@host'}"
    assert "cret@" not in run.written()


def test_a_full_disk_gives_a_clear_message_and_leaves_no_torn_line(run):
    run.function("from recipe_worker import Reporter\ndef main(config):\n while True: Reporter().step(1)")
    run.finish(run.start(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))), code=1)
    events = run.attempt_dir / "events/rank-0.jsonl"
    assert run.stderr == f"error: cannot write {events}: File too large\n"
    assert events.read_text().endswith("}\n")

    if os.path.exists("/dev/full"):
        events.unlink()
        events.symlink_to("/dev/full")
        run.finish(code=1)
        assert run.stderr.endswith("No space left on device. The disk is full: free some space, then resume the run\n")


def test_a_stalled_worker_shows_its_stack_on_request(run):
    source = "import time\nfrom recipe_worker import Reporter\ndef main(config): Reporter().step(1); time.sleep(600)"
    process = run.function(source).start()
    run.wait_for("step")
    process.send_signal(signal.SIGURG)
    assert any("work.py" in line for line in process.stderr)


def test_a_program_without_a_reporter_keeps_its_own_signal_handling(run):
    process = run.function("import time\ndef main(config): print('up'); time.sleep(600)").start()
    process.stdout.readline()
    process.terminate()
    run.finish(process, code=-signal.SIGTERM)


@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "has format 2"), ("{", "cannot read the plan")])
def test_a_plan_that_cannot_be_read_is_refused_by_name(run, text, message):
    (run.function(ECHO).attempt_dir / "plan.json").write_text(text)
    run.finish(code=1)
    assert message in run.error


def test_the_worker_imports_only_the_standard_library(run):
    source = """
        import sys
        def main(config):
            names = {name.split(".")[0] for name, module in sys.modules.items() if "site-packages" in repr(module)}
            return [name for name in names if not name.startswith("_")]
    """
    assert run.function(source).finish().result == []
