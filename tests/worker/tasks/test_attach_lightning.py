"""An unchanged Lightning program under `attach`, held to what it gives when it runs unbroken outside recipe."""

import json
import os
import shutil

import pytest

pytestmark = pytest.mark.long

# BREAK=TERM:6 sends that signal during the program's sixth training batch. An epoch has four.
PROGRAM = """
    import json, os, random, signal
    import lightning.pytorch as pl
    import omegaconf, torch
    from lightning.pytorch.callbacks import *
    from lightning.pytorch.tuner import Tuner

    pl.seed_everything(0)
    DATA, batches = torch.randn(16, 3), 0

    class Resumable:
        def __init__(self):
            self.epoch = self.position = 0

        def __len__(self):
            return 4

        def __iter__(self):
            if self.position == 4:
                self.epoch, self.position = self.epoch + 1, 0
            order = torch.randperm(16, generator=torch.Generator().manual_seed(self.epoch))
            while self.position < 4:
                self.position += 1
                yield DATA[order[self.position - 1 :: 4]]

        def state_dict(self):
            return dict(vars(self))

        def load_state_dict(self, state):
            vars(self).update(state)

    def shuffled():
        return torch.utils.data.DataLoader(DATA, batch_size=4, shuffle=True)

    VAL = torch.utils.data.DataLoader(DATA, batch_size=16)

    class Net(pl.LightningModule):
        def __init__(self, config=omegaconf.OmegaConf.create({"width": 4}), plateau=False):
            super().__init__()
            self.save_hyperparameters("config", logger=False)
            self.lr, self.plateau = 0.05, plateau
            self.net = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Dropout(0.2), torch.nn.Linear(4, 1))
            self.register_buffer("hooks", torch.zeros(3))

        def loss(self, batch):
            return (self.net(batch) - batch.sum(1, keepdim=True)).pow(2).mean()

        def training_step(self, batch):
            global batches
            batches += [type(each).__name__ for each in self.trainer.callbacks] != ["_LRCallback"]  # Not lr_find's.
            name, _, at = os.environ.get("BREAK", "").partition(":")
            if at == str(batches):
                signal.raise_signal(signal.Signals["SIG" + name])
            return self.loss(batch) * (1 + random.random())

        def on_train_epoch_start(self):
            self.hooks[0] += 1

        def on_train_batch_end(self, *args):
            self.hooks[1] += 1

        def validation_step(self, batch):
            self.hooks[2] += not self.trainer.sanity_checking
            self.log_dict({"val/loss": self.loss(batch), "val/acc": -abs(self.current_epoch - 1.0)})

        def test_step(self, batch):
            self.log("test/loss", self.loss(batch))

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), lr=self.lr)
            if not self.plateau:
                return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.8)]
            scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=0)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "val/acc"}}

    def Trainer(**options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        return pl.Trainer(**{**quiet, **options})

    def show(model, *more):
        print("RESULT", json.dumps([[value.tolist() for value in model.state_dict().values()], *more]))

    model = Net()
"""

TWO_TRAINERS = """
    first = Trainer(max_epochs=2, enable_checkpointing=False)
    first.fit(model, Resumable(), VAL)
    score = float(first.callback_metrics["val/loss"])
    first.test(model, VAL)
    model.net[2] = torch.nn.Linear(4, 1)
    Trainer(max_epochs=2).fit(model, Resumable(), VAL)
    show(model, score)
"""
BEST = """
    saver = ModelCheckpoint(monitor="val/acc", mode="max")
    stopper = EarlyStopping("val/acc", mode="max", patience=2)
    trainer = Trainer(max_epochs=9, callbacks=[saver, stopper], logger=pl.loggers.CSVLogger("logs"))
    trainer.fit(model, Resumable(), VAL)
    if os.environ.get("BREAK") == "KILL:after":
        signal.raise_signal(signal.SIGKILL)
    score = float(trainer.callback_metrics["val/loss"])
    show(model, score, trainer.test(model, VAL, ckpt_path="best", weights_only=False), trainer.global_step)
"""


def fit(options, data="Resumable(), VAL", before="pass"):
    return f"""
    trainer = Trainer({options})
    {before}
    trainer.fit(model, {data})
    show(model, model.lr)
    """


# Lightning's finders cannot load their own checkpoint if it holds a config.
NO_CONFIG = "model.hparams.clear()"

CASES = {
    "stopped twice in mid-epoch": (fit("max_epochs=3"), "TERM:2 TERM:4"),
    "stopped as an epoch ends": (fit("max_epochs=3"), "TERM:4 TERM:4"),
    "a shuffled loader at an epoch's end": (fit("max_epochs=3", "shuffled(), VAL"), "TERM:4 KILL:6"),
    "max_steps": (fit("max_steps=11"), "TERM:4 TERM:1 KILL:5"),
    "max_steps and no validation": (fit("max_steps=11, limit_val_batches=0", "shuffled()"), "TERM:4 KILL:6"),
    "a validation that is due": (fit("max_epochs=3, val_check_interval=2"), "TERM:2 KILL:3 KILL:4"),
    "accumulation": (fit("max_epochs=3, accumulate_grad_batches=2"), "TERM:1 TERM:1"),
    "a plateau scheduler": (fit("max_epochs=5", before="model.plateau = True"), "TERM:10 TERM:6"),
    "no checkpointing": (fit("max_epochs=2, enable_checkpointing=False"), "TERM:3"),
    "only weights": (
        fit("max_epochs=3, callbacks=[ModelCheckpoint(save_weights_only=True, save_last=True)]"),
        "TERM:6 KILL:4",
    ),
    "its own last.ckpt": (
        fit("max_epochs=3, callbacks=[ModelCheckpoint(save_last=True)]", "Resumable(), VAL, None, 'last'"),
        "TERM:6 KILL:4",
    ),
    "its own callback": (
        "\n    from recipe_worker import Reporter\n    from recipe_worker.lightning import RecipeCallback"
        + fit("max_epochs=2, callbacks=[RecipeCallback()]", "Resumable(), VAL, ckpt_path=Reporter().last_checkpoint"),
        "TERM:3",
    ),
    "lr_find": (
        fit("max_epochs=3", "shuffled()", f"{NO_CONFIG}; Tuner(trainer).lr_find(model, shuffled(), num_training=20)"),
        "TERM:4",
    ),
    "LearningRateFinder": (
        fit("max_epochs=3, callbacks=[LearningRateFinder(num_training_steps=20)]", before=NO_CONFIG),
        "TERM:6",
    ),
    "two trainers": (TWO_TRAINERS, "TERM:3 TERM:7 KILL:4"),
    "killed between two fits": (TWO_TRAINERS, "KILL:9"),
    "one trainer that fits twice": (
        fit("max_epochs=2", "shuffled()", "trainer.fit(model, shuffled()); trainer.fit_loop.max_epochs = 4"),
        "KILL:9 TERM:4",
    ),
    "early stopping and the best model": (BEST, "TERM:10 TERM:6 KILL:after"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_broken_run_ends_as_an_unbroken_one_does(run, warm, case):
    body, breaks = CASES[case]
    steps = []
    for moment in [*breaks.split(), ""]:
        code = {"TERM": 75, "KILL": -9, "": 0}[moment[:4]]
        result = warm.attempt(run, PROGRAM + body, code, BREAK=moment)
        if start := run.events("train_start"):
            assert run.attempt == 0 or start[0]["step"] > 0
            assert not any("restarts_data" in event for event in start)
            steps = steps[: start[0]["step"]] + [event["step"] for event in run.events("step")]
    assert result == warm.plain(run, PROGRAM + body)
    assert steps == list(range(1, run.events("train_end")[-1]["step"] + 1))
    assert not (run.dir / "checkpoints").exists()


def test_the_monitored_metric_an_early_stop_and_a_test_are_reported(run, warm):
    _, _, (tested,), last = warm.attempt(run, PROGRAM + BEST)
    (start,), (end,), (test,) = map(run.events, ["train_start", "train_end", "test"])
    assert (start["monitor"], start["max_steps"]) == ({"name": "val/acc", "mode": "max"}, 36)
    assert (end["step"], end["reason"], end["stopped_early"], last) == (16, "finished", True, 16)
    assert (test["step"], test["metrics"]) == (16, tested)
    assert [event["metrics"] for event in run.events("checkpoint")] == [{"val/acc": -1}, {"val/acc": 0}, {}]


def test_a_resume_in_mid_epoch_says_that_a_plain_loader_starts_again(run, warm):
    source = PROGRAM + fit("max_epochs=2", "shuffled()")
    warm.attempt(run, source, 75, BREAK="TERM:6")
    warm.attempt(run, source)
    assert [(e["step"], e["restarts_data"]) for e in run.events("train_start")] == [(6, True)]


def test_a_module_that_optimizes_by_itself_and_returns_nothing_reports_what_it_backpropagates(run, warm):
    manual = """
    class Manual(Net):
        automatic_optimization = False

        def training_step(self, batch):
            for constant in (1.0, 2.0 if self.global_step < 2 else float("nan")):
                self.manual_backward(self.loss(batch) * 0 + constant)
            self.optimizers().step()

    Trainer(max_steps=3).fit(Manual(), Resumable())
    """
    warm.attempt(run, PROGRAM + manual)
    assert [event["loss"] for event in run.events("step")] == [3.0, 3.0, {"$float": "nan"}]


def test_a_checkpoint_to_fine_tune_from_gives_way_to_the_runs_own(run, warm):
    warm.plain(run, PROGRAM + fit("max_epochs=1"))
    pretrained = str(run.project / "plain/checkpoints/epoch=0-step=4.ckpt")
    shutil.copy(pretrained, pretrained := str(run.project / "pretrained.ckpt"))
    source = PROGRAM + fit("max_epochs=3", f"Resumable(), ckpt_path={pretrained!r}, weights_only=False")
    warm.attempt(run, source, 75, BREAK="TERM:2")
    assert [(e["step"], e["resumed_from"]) for e in run.events("train_start")] == [(4, pretrained)]
    result = warm.attempt(run, source)
    stopped = str(run.dir / "checkpoints/last-stopped-6.ckpt")
    assert [(e["step"], e["resumed_from"]) for e in run.events("train_start")] == [(6, stopped)]
    assert result == warm.plain(run, source)


def test_a_resume_that_would_give_a_fit_the_weights_of_another_is_refused(run, warm):
    def folds(numbers, epochs=1, model="Net"):
        loop = f"for _ in {numbers}: Trainer(max_epochs={epochs}).fit({model}(), Resumable())"
        return f"{PROGRAM}\n    class Other(Net): pass\n    {loop}"

    warm.attempt(run, folds([1, 2]), 75, BREAK="TERM:6")
    warm.attempt(run, folds([2]), 1)
    assert run.error.startswith("the run was to resume in fit 2, but the program ended before it began that many")
    warm.attempt(run, folds([1, 2], epochs=2), 1)
    assert run.error.startswith("fit 1 had finished in an earlier attempt, and would now train further")
    warm.attempt(run, folds([1, 2], model="Other"), 1)
    assert run.error.startswith("fit 1 trains a Other, but its checkpoint")
    os.remove(run.dir / "checkpoints/.fits/end-of-fit-1.ckpt")
    warm.attempt(run, folds([1, 2]), 1)
    assert "has no checkpoint of the end of fit 1" in run.error


def test_going_back_to_the_start_runs_both_fits_again(run, warm):
    warm.attempt(run, PROGRAM + TWO_TRAINERS, 75, BREAK="TERM:14")
    run.plan(None)
    rewind = {"step": 0, "checkpoint": None, "rewinds": [{"attempt": 1, "step": 0}]}
    (run.attempt_dir / "resume.json").write_text(json.dumps(rewind))
    assert warm.attempt(run, PROGRAM + TWO_TRAINERS) == warm.plain(run, PROGRAM + TWO_TRAINERS)
    assert [(e["fit"], e["step"], e["max_steps"]) for e in run.events("train_start")] == [(1, 0, 8), (2, 8, 16)]


def test_a_model_that_cannot_be_saved_still_trains(run, warm):
    unsavable = "model.on_save_checkpoint = lambda checkpoint: checkpoint.update(numbers=(n for n in [1]))"
    warm.attempt(run, PROGRAM + fit("max_epochs=1, enable_checkpointing=False", before=unsavable))
    assert "could not save the state at the end of the fit" in run.events("notice")[0]["message"]


TORCHRUN = {"TORCHELASTIC_RUN_ID": "run", "RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}


def test_processes_that_would_train_apart_or_wait_for_ever_are_refused(run, warm):
    warm.attempt(run, PROGRAM + fit("devices=1"), 1, **TORCHRUN)
    assert run.error.startswith("2 ranks were started on each node, but the Trainer has devices=1")
    warm.attempt(run, PROGRAM + fit("num_nodes=2"), 1)
    assert run.error == "the Trainer has num_nodes=2, but launcher.nodes is 1. Give both the same value"
