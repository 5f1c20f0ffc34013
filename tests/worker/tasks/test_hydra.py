import json

APP = """
    import json, os
    import hydra
    from hydra.core.hydra_config import HydraConfig
    from omegaconf import OmegaConf

    OmegaConf.register_new_resolver("join", lambda *parts: "|".join(map(str, parts)))

    @hydra.main(config_path="conf", config_name="train", version_base="1.3")
    def main(cfg):
        if cfg.get("fail"):
            cfg.unused
        own = HydraConfig.get()
        values = {key: cfg[key] for key in cfg if key not in ("unused", "unset", "labels")}
        assert values.pop("token", "hunter2") == "hunter2"
        print(json.dumps([values, own.runtime.choices.model, list(own.overrides.task), own.job.name, os.getcwd()]))

    if __name__ == "__main__":
        main()
"""


def launch(run, config, code=0, **task):
    run.write("app.py", APP)
    run.write("conf/train.yaml", "lr: 999\nfresh: true")
    defaults = {"script": "app.py", "args": [], "config_name": "train", "choices": {"model": "big"}, "resume": []}
    run.plan({"kind": "hydra", **defaults, **task}, config, overrides=["model=big", "launcher.time=1h", "+a=1"])
    run.finish(code=code, TOKEN="hunter2", RECIPE_NOW="0", TZ="UTC")
    return json.loads(run.stdout or "null")


def test_an_unchanged_application_runs_on_the_sealed_config(run):
    config = {
        "lr": 1e-8,
        "unused": "???",
        "unset": "${oc.env:UNSET}",
        "token": "${secret:TOKEN}",
        "literal": "\\${lr}",
        "out": "${hydra:runtime.output_dir}",
        "name": "${hydra:job.name}/${hydra:job.override_dirname}",
        "mixed": "${run:dir}\\\\${join:${lr},'a,b'}",
        "nested": "${join:${run:dir}/x,[${now:%Y}],${run:last_checkpoint},${oc.env:UNSET,${project:dir}}}",
    }
    values = {
        "lr": 1e-8,
        "literal": "${lr}",
        "out": str(run.dir),
        "name": "app/+a=1,model=big",
        "mixed": f"{run.dir}\\1e-08|a,b",
        "nested": f"{run.dir}/x|['1970']|None|{run.project}",
    }
    assert launch(run, config) == [values, "big", ["model=big", "+a=1"], "app", str(run.project)]
    assert "hunter2" not in run.written()


def test_a_module_runs_too_and_changes_folder_if_its_tree_said_so(run):
    assert launch(run, {}, module="app", script=None, chdir=True)[-1] == str(run.dir)


def test_keys_that_were_integers_in_the_tree_are_integers_again(run):
    config = {"labels": [{"0": "cat", "1": "dog"}], "keys": "${join:${oc.dict.keys:labels.0}}"}
    assert launch(run, config, integer_keys=[["labels", "0", "0"]])[0]["keys"] == "[0, '1']"


def test_resume_values_apply_only_on_later_attempts_with_something_to_resume(run):
    resume = [{"path": ["ckpt"], "value": "${run:last_checkpoint}"}, {"path": ["again"], "value": True}]
    assert launch(run, {"ckpt": "pretrained"}, resume=resume)[0] == {"ckpt": "pretrained"}
    assert launch(run, {"ckpt": "pretrained"}, resume=resume)[0] == {"ckpt": "pretrained", "again": True}
    (run.dir / "checkpoints").mkdir()
    (run.dir / "checkpoints/last.ckpt").write_text("weights")
    assert launch(run, {"ckpt": "pretrained"}, resume=resume)[0]["ckpt"] == f"{run.dir}/checkpoints/last.ckpt"


def test_the_applications_exception_becomes_an_event(run):
    launch(run, {"fail": True, "unused": "???"}, code=1)
    assert run.error.startswith("MissingMandatoryValue: Missing mandatory value: unused")
    assert run.events("error")[0]["traceback"].splitlines()[1].endswith("in main")
