import json
import math
import subprocess
import sys

import pytest
import yaml
from omegaconf import OmegaConf

from recipe_worker.tasks.config_file import config_text

ARGV = "import json, sys; print(json.dumps(sys.argv[1:]))"
LIKE_PYTHON = """
    import json, multiprocessing, os, pickle, sys
    class Point: pass
    def where(_): return __file__
    if __name__ == "__main__":
        pickle.dumps(Point())
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            child = pool.map(where, [0])
        spec = sys.modules["__main__"].__spec__
        cwd_is_importable = os.getcwd() in sys.path
        print(json.dumps([__file__, sys.path[0], cwd_is_importable, sys.argv[1:], child, spec and spec.name]))
"""


@pytest.mark.parametrize("start", [["bin/train.py"], ["-m", "bin.train"]])
def test_a_script_or_module_sees_what_it_would_see_under_python(run, start):
    run.script(LIKE_PYTHON, passing="none", args=["a b"], module=start[1] if start[1:] else None).finish()
    assert run.stdout == subprocess.check_output([sys.executable, *start, "a b"], cwd=run.project, text=True)


def test_a_task_may_work_in_a_subfolder_of_the_project(run):
    for module in (None, "train"):
        assert run.script("import os; print(os.getcwd())", cwd="bin", module=module).finish().stdout.endswith("/bin\n")
    assert run.plan({"kind": "command", "argv": ["ls"], "cwd": "bin"}).finish().stdout == "train.py\n"


def test_the_config_file_follows_its_flag_and_the_other_arguments(run):
    run.script(ARGV, {"out": "${run:dir}"}, config_flag="--config", args=["fit", "--from=${run:last_checkpoint}"])
    *arguments, path = json.loads(run.finish().stdout)
    assert arguments == ["fit", "--from=", "--config"]
    assert OmegaConf.to_container(OmegaConf.load(path)) == {"out": str(run.dir)}


def test_the_config_file_reads_the_same_as_json_and_as_yaml():
    config = {"numbers": [1, 1.0, 1e-8, -1e21, 2**70, math.inf, -math.inf], "text": ["no", 'é😀\n\x85\u2028"\\', ""]}
    config["nested"] = [{"a": {}, "b": [[], None, True]}]
    text = config_text(config, nan="NaN")
    for read in (json.loads, yaml.safe_load, lambda text: OmegaConf.to_container(OmegaConf.create(text))):
        assert repr(read(text)) == repr(config)


def test_flags_are_what_argparse_expects(run):
    source = """
        import argparse, json
        parser = argparse.ArgumentParser()
        parser.add_argument("--optim.lr", type=float)
        parser.add_argument("--betas", type=float, nargs=2)
        parser.add_argument("--name")
        parser.add_argument("--resume", default="unset")
        parser.add_argument("--shuffle")
        parser.add_argument("--amp", action="store_true")
        parser.add_argument("--debug", action="store_true")
        print(json.dumps(list(vars(parser.parse_args()).values())))
    """
    config = {"optim": {"lr": -1e-8}, "betas": [0.9, 0.95], "name": "-a $b", "resume": None, "shuffle": False}
    run.script(source, {**config, "amp": True, "debug": False}, passing="flags", switches=["amp", "debug"]).finish()
    assert json.loads(run.stdout) == [-1e-8, [0.9, 0.95], "-a $b", "unset", "false", True, False]


def test_values_that_look_like_flags_survive_argparse(run):
    source = """
        import argparse
        parser = argparse.ArgumentParser(fromfile_prefix_chars="@")
        train = parser.add_subparsers().add_parser("train")
        train.add_argument("--bounds", type=float, nargs="+")
        train.add_argument("--shifts", type=int, nargs=2)
        train.add_argument("--words", nargs="*")
        train.add_argument("--suffix", choices=["-v2"], nargs=1)
        train.add_argument("--any", nargs="*", default=["unset"])
        train.add_argument("--some", nargs="+", default=["unset"])
        for name in ("--empty", "--separator", "--line"):
            train.add_argument(name)
        known, others = parser.parse_known_args()
        print(repr(vars(known)), others, {type(word) for word in known.words})
    """
    config = {
        "bounds": [-1e-8, -1.5e20, -0.5, 1e-8],
        "shifts": [-1, -20],
        "words": ["-O3", "--shifts", "--", "-", "", "-h", "@me", "-a b", "--line=x"],
        "suffix": ["-v2"],
        "any": [],
        "some": [],
        "empty": "",
        "separator": "--",
        "line": "--a=b c",
    }
    run.script(source, {**config, "other": ["-x"]}, passing="flags", args=["train"]).finish()
    assert run.stdout == f"{config!r} ['--other', '-x'] {{<class 'str'>}}\n"


def test_negative_numbers_in_a_list_are_spelt_so_that_any_process_can_parse_them(run):
    run.script(ARGV, {"a": [-1e-8, -2e16, 1e-8]}, passing="flags").finish()
    assert json.loads(run.stdout) == ["--a", "-0.00000001", "-20000000000000000.0", "1e-08"]


def test_overrides_are_plain_where_they_can_be(run):
    run.script(ARGV, {"a": {"b": 1.0, "c": "/x/y.txt"}, "d": "007", "e": [1, 2]}, passing="overrides").finish()
    assert json.loads(run.stdout) == ["a.b=1.0", "a.c=/x/y.txt", "d='007'", "e=[1,2]"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files that are on no disk")
def test_a_config_with_a_secret_is_passed_without_touching_the_disk(run):
    check = "import json, os; assert json.load(open(os.environ['RECIPE_CONFIG'])) == {'key': os.environ['TOKEN']}"
    run.script(check, {"key": "${secret:TOKEN}"}).finish(TOKEN="hunter2")
    run.plan({"kind": "command", "argv": [sys.executable, "-c", check]}, {"key": "${secret:TOKEN}"})
    assert "hunter2" not in run.finish(TOKEN="hunter2").written()


@pytest.mark.parametrize("task", [{"passing": "flags"}, {"passing": "overrides"}, {"args": ["--key=${secret:TOKEN}"]}])
def test_a_secret_is_never_put_on_a_command_line(run, task):
    run.script(ARGV, {"key": "${secret:TOKEN}"}, **task).finish(code=1, TOKEN="hunter2")
    assert "the secret TOKEN cannot go on a command line" in run.error
    assert "hunter2" not in run.written()


def test_a_programs_exit_code_and_exit_message_are_kept(run):
    run.script("raise SystemExit(7)").finish(code=7)
    run.script("raise SystemExit('no data')").finish(code=1)
    assert run.error == "no data"


def test_a_command_gets_its_arguments_untouched_and_default_signals(run):
    script = 'printf "%s|" "$@"; yes | head -1; exit 7'
    run.plan({"kind": "command", "argv": ["sh", "-c", script, "sh", "$a; `b`", "${run:dir}"]}).finish(code=7)
    assert (run.stdout, run.stderr) == (f"$a; `b`|{run.dir}|y\n", "")


def test_a_program_that_is_not_there_is_named(run):
    run.plan({"kind": "command", "argv": ["no-such-program"]}).finish(code=1)
    assert run.error == "task: cannot run no-such-program: No such file or directory"
    run.script("", script="trian.py").finish(code=1)
    assert run.error.startswith(f"task: there is no script {run.project}/trian.py")


def test_a_stop_reported_by_a_process_that_the_script_started_still_exits_75(run):
    child = "from recipe_worker import Reporter; Reporter().train_end(3, 'SIGUSR1')"
    run.script(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])").finish(code=75)


def test_no_module_in_the_projects_root_reaches_the_worker_or_a_script_elsewhere(run):
    for name in sys.stdlib_module_names:
        run.write(f"{name}.py", "raise SystemExit('taken from the project')")
    assert run.script("import json; print(json.dumps(1))", launcher={"env": {"A": 1}}).finish().stdout == "1\n"
    assert run.plan({"kind": "command", "argv": ["echo", "1"]}).finish().stdout == "1\n"


def test_a_program_gets_its_own_modules_as_under_python_while_the_worker_keeps_pythons(run):
    for name in sys.stdlib_module_names:
        run.write(f"bin/{name}.py", "own = True")
        run.write(f"{name}.py", "own = True")
    source = """
        import io, json, signal, token
        def main(config): raise ValueError([hasattr(module, "own") for module in (io, json, signal, token)])
    """
    expected = "ValueError: [False, True, True, True]"
    run.script(source + "    main({})").finish(code=1)
    plain = subprocess.run([sys.executable, "bin/train.py"], cwd=run.project, capture_output=True, text=True)
    assert run.error == expected and expected in plain.stderr
    assert run.function(source).finish(code=1).error == expected
