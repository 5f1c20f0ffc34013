"""A resumed run is the run that was never broken."""

import json
import shutil
from functools import partial

import pytest
import torch
from train_faults import signal_during_step
from train_rig import ROOT, assert_same_training

NINE = "trainer.max_iter=9 trainer.val_check_interval=3"


@pytest.mark.parametrize(("ranks", "stops"), [(1, (3, 6)), (1, (4,)), (2, (4,))])
def test_a_run_in_pieces_equals_an_unbroken_one_bit_for_bit(run, ranks, stops):
    straight, pieces = run(NINE).attempt(ranks=ranks), run(NINE)
    for stop in stops:
        (end,) = pieces.attempt(f"trainer.stop_on_step={stop}", ranks=ranks).events("train_end")
        assert (end["step"], end["reason"]) == (stop, "stop_on_step")
    last = pieces.checkpoint().name
    (start,) = pieces.attempt(ranks=ranks).events("train_start")
    assert (start["step"], start["resumed_from"]) == (stops[-1], f"checkpoints/{last}")
    assert_same_training(pieces, straight, within=0)
    assert pieces.names() == straight.names()


@pytest.mark.long
def test_a_checkpoint_resumes_in_any_layout_and_from_any_seed(run):
    keys = "trainer.max_iter=6 optim.lr=0.01 optim.eps=0.001"
    moved = run(keys).attempt("trainer.stop_on_step=1 parallel.tp=2", ranks=2)
    moved.attempt("trainer.stop_on_step=2 trainer.seed=2 parallel.tp=4", ranks=4)
    moved.attempt("trainer.stop_on_step=3 trainer.seed=3 parallel.pp=2 parallel.vpp=2", ranks=2)
    moved.attempt("trainer.stop_on_step=4 trainer.seed=4", ranks=2)
    moved.attempt("trainer.stop_on_step=5 trainer.seed=5 parallel.cp=2", ranks=2)
    moved.attempt("trainer.seed=6")
    assert_same_training(moved, run(keys).attempt(), within=1e-5)


@pytest.mark.long
def test_experts_resume_in_another_layout(run):
    keys = "trainer.max_iter=3 optim.lr=0.01 optim.eps=0.001"
    moved = run(keys, recipe="tiny_moe").attempt("trainer.stop_on_step=1 parallel.ep=2", ranks=2)
    moved.attempt("trainer.stop_on_step=2 trainer.seed=2 parallel.tp=2", ranks=2)
    moved.attempt("trainer.seed=3 parallel.cp=2", ranks=2)
    assert_same_training(moved, run(keys, recipe="tiny_moe").attempt(), within=1e-5)


def test_a_signal_to_one_rank_makes_all_save_the_same_step_and_leave(run):
    keys = "trainer.max_iter=4 checkpoint.save_last=false checkpoint.async=true"
    stopped = run(keys).attempt(ranks=2, fault=partial(signal_during_step, 2, 1, "SIGUSR1"), ends=(75,))
    assert stopped.codes == [75, 75]
    (end,) = stopped.events("train_end")
    assert (end["step"], end["reason"]) == (2, "SIGUSR1")
    assert "-step=1-" in stopped.checkpoint().name

    straight = run(keys).attempt(ranks=2)
    assert stopped.attempt(ranks=2).history() == straight.history()
    assert stopped.names() == straight.names()


def test_a_resume_uses_as_many_threads_as_the_run_did(run):
    resumed = run(NINE).attempt("trainer.stop_on_step=1", threads=2).attempt("trainer.stop_on_step=2", threads=1)
    assert json.loads((resumed.checkpoint() / "weights/metadata.json").read_text())["cpu_threads"] == 2


def test_the_plan_beats_the_saved_rate_decay_and_length(run):
    resumed = run("optim.scheduler.warmup_steps=0").attempt("trainer.max_iter=2")
    before = resumed.tensors()["model.embed_tokens.weight"]
    resumed.attempt("trainer.max_iter=3 optim.lr=0.1 optim.scheduler.min_lr=0.1 optim.weight_decay=5")
    assert [(step["step"], step["lr"]) for step in resumed.events("step")] == [(3, 0.1)]
    # No byte is token 511, so that only the decay moves its row.
    torch.testing.assert_close(resumed.tensors()["model.embed_tokens.weight"][511], before[511] * 0.5)


def test_a_finished_run_takes_no_further_step(run):
    finished = run("trainer.max_iter=2").attempt()
    names = finished.names()
    (end,) = finished.attempt().events("train_end")
    assert (end["step"], end["reason"]) == (2, "finished")
    assert finished.events("step") == finished.events("checkpoint") == []
    assert finished.names() == names


def test_changed_data_stops_a_resume_unless_changes_are_allowed(run, tmp_path):
    text = shutil.copy(ROOT / "data/sample.txt", tmp_path / "corpus.txt")
    resumed = run(NINE, f"data.paths=[{text}]").attempt("trainer.stop_on_step=1")
    text.write_text(text.read_text().upper())
    assert "the training data has changed since step 1" in resumed.attempt(ends=(1,)).messages("error")
    assert "goes on with the new data" in resumed.attempt(allow_changes=True).messages("notice")
    assert resumed.events("train_end")[0]["step"] == 9


def test_tensorboard_shows_each_step_once_across_a_resume(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    resumed = run("trainer.max_iter=4 trainer.val_check_interval=2 trainer.tensorboard=true").attempt()
    for newest in resumed.dir.glob("checkpoints/*-step=3-*"):
        shutil.rmtree(newest)
    history = resumed.attempt().history()
    board = EventAccumulator(str(resumed.dir / "tensorboard")).Reload()
    assert [(point.step, point.value) for point in board.Scalars("loss")] == [
        (step, history["step", step][0]) for step in (1, 2, 3, 4)
    ]
    assert [point.step for point in board.Scalars("val_loss")] == [2, 4]
