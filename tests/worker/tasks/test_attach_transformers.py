"""An unchanged Transformers program under `attach`, held to what it gives when it runs unbroken outside recipe."""

import pytest

pytestmark = pytest.mark.long

# BREAK=TERM:6 sends that signal during the program's sixth step. An epoch has four.
PROGRAM = """
    import json, os, signal
    import torch, transformers as hf

    hf.set_seed(0)
    ROWS = [{"input_ids": row, "labels": row} for row in torch.randint(8, (16, 4))]
    model, steps = hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=8, n_positions=4, n_embd=4, n_layer=1, n_head=1)), 0

    class Own(hf.Trainer):
        def train(self, *args):
            return super().train(*args)

        def training_step(self, *args):
            global steps
            steps += 1
            name, _, at = os.environ.get("BREAK", "").partition(":")
            if at == str(steps):
                signal.raise_signal(signal.Signals["SIG" + name])
            return super().training_step(*args)

    def Trainer(callbacks=None, **options):
        usual = {"per_device_train_batch_size": 4, "learning_rate": 0.05, "use_cpu": True, "disable_tqdm": True}
        args = hf.TrainingArguments("out", report_to="none", **usual, **options)
        peak = lambda _: {"acc": -abs(trainer.state.global_step - 4)}
        trainer = Own(model, args, train_dataset=ROWS, eval_dataset=ROWS[:4], callbacks=callbacks, compute_metrics=peak)
        return trainer

    def show(*more):
        if os.environ.get("BREAK") == "KILL:after":
            signal.raise_signal(signal.SIGKILL)
        print("RESULT", json.dumps([[value.tolist() for value in model.state_dict().values()], *more]))
"""

BEST = """
    best = {"load_best_model_at_end": True, "metric_for_best_model": "acc", "save_total_limit": 1}
    best |= {"eval_strategy": "steps", "eval_steps": 2, "save_steps": 2}
    trainer = Trainer([hf.EarlyStoppingCallback(3)], max_steps=30, **best)
    last = trainer.train().global_step
    show(last, trainer.predict(ROWS).metrics["test_loss"])
"""
TWICE = """
    trainer = Trainer(max_steps=6, save_steps=2)
    trainer.train()
    trainer.train()
    show()
"""

CASES = {
    "a limit": ("Trainer(max_steps=11, save_steps=3, save_total_limit=1).train(); show()", "TERM:2 KILL:5 KILL:after"),
    "no saving": ("Trainer(max_steps=6, save_strategy='no').train(); show()", "TERM:3"),
    "only the model": ("Trainer(max_steps=9, save_steps=2, save_only_model=True).train(); show()", "TERM:3 KILL:3"),
    "by epoch": (
        "t = Trainer(num_train_epochs=3, save_strategy='epoch', eval_strategy='epoch', load_best_model_at_end=True, "
        "metric_for_best_model='acc'); t.train(); show(t.state.best_metric)",
        "TERM:4 TERM:2",
    ),
    "its own callback": (
        "from recipe_worker import Reporter, transformers as ours; "
        "Trainer([ours.RecipeCallback()], max_steps=6).train(Reporter().last_checkpoint); show()",
        "TERM:3",
    ),
    "early stopping and the best model": (BEST, "TERM:4 TERM:3 KILL:after"),
    "two trainings": (TWICE, "TERM:3 KILL:4 TERM:3"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_broken_run_ends_as_an_unbroken_one_does(run, warm, case):
    body, breaks = CASES[case]
    source, steps = f"{PROGRAM}\n    {body}", []
    for moment in [*breaks.split(), ""]:
        result = warm.attempt(run, source, {"TERM": 75, "KILL": -9, "": 0}[moment[:4]], BREAK=moment)
        start = run.events("train_start")[0]["step"]
        assert run.attempt == 0 or start > 0
        steps = steps[:start] + [event["step"] for event in run.events("step")]
    assert result == warm.plain(run, source)
    assert steps == list(range(1, run.events("train_end")[-1]["step"] + 1))
    assert not (run.dir / "checkpoints").exists()


def test_the_monitored_metric_an_early_stop_and_a_test_are_reported(run, warm):
    _, last, loss = warm.attempt(run, PROGRAM + BEST)
    (start,), (end,), (test,) = map(run.events, ["train_start", "train_end", "test"])
    assert start["monitor"] == {"name": "eval_acc", "mode": "max"}
    assert (end["step"], end["stopped_early"], last) == (10, True, 10)
    assert (test["step"], test["metrics"]) == (10, {"test_loss": loss, "test_acc": -6})
    assert [event["step"] for event in run.events("validation")] == [2, 4, 6, 8, 10]


def test_a_run_of_one_rank_is_not_distributed(run, warm):
    body = "t = Trainer(max_steps=2); t.train(); show(t.model_wrapped is model, os.environ['LOCAL_RANK'])"
    alone = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    assert warm.attempt(run, f"{PROGRAM}\n    {body}", **alone)[1:] == [True, "0"]
