"""Activation checkpointing, skipped batches, saving apart from validation, the compile cache, and balance."""

import json
import os
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from train_rig import Run, assert_same_training, compile_plan

from recipe_worker.train import Decoder
from recipe_worker.train.balance import Balance
from recipe_worker.train.config import model_keys
from recipe_worker.train.optimizer import Schedule
from recipe_worker.user_cache import keep_compiled_code

BALANCED = "trainer.max_iter=2 optim.eps=0.001 optim.lr=0.01 model.moe_aux_loss_coeff=0.5"
RECOMPUTING = "trainer.activation_checkpointing=true"


@pytest.mark.parametrize(
    ("keys", "rates"),
    [
        ({"kind": "linear", "min_lr": 0.2}, [0.5, 1, 0.8, 0.6, 0.4, 0.2]),
        ({"kind": "constant", "min_lr": 1}, [0.5, 1, 1, 1, 1, 1]),
        ({"kind": "wsd", "min_lr": 0.2, "decay_steps": 2}, [0.5, 1, 1, 1, 0.6, 0.2]),
        ({"kind": "wsd", "min_lr": 0.2}, [0.5, 1, 1, 1, 1, 0.2]),
    ],
)
def test_a_schedule_has_its_shape(keys, rates):
    schedule = Schedule(lr=1, warmup_steps=2, max_steps=6, **keys)
    assert [schedule.at(step) for step in range(1, 7)] == pytest.approx(rates)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_activation_checkpointing_changes_no_bit(run, precision):
    keys = f"trainer.max_iter=2 trainer.precision={precision}"
    assert run(keys, RECOMPUTING).attempt().history() == run(keys).attempt().history()


def test_activation_checkpointing_keeps_far_less_for_the_backward_pass():
    def saved(recomputes):
        keys, sizes = model_keys(json.loads(compile_plan("tiny_llama"))["config"]), []
        model = Decoder(**keys, activation_checkpointing=recomputes)
        model.set_positions(torch.arange(256))
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            model(torch.zeros(1, 256, dtype=torch.long))
        return sum(sizes)

    assert saved(True) < saved(False) / 5


def test_a_skipped_step_changes_nothing_and_later_steps_keep_their_batches(run):
    keys = "trainer.max_iter=5 optim.groups=[{pattern:'*',lr_mult:0}]"
    whole = [step["loss"] for step in run(keys).attempt().events("step")]
    skipping = run(keys, "trainer.skip_steps=[1,[3,4]]").attempt("trainer.stop_on_step=2")
    before = skipping.tensors()
    torch.testing.assert_close(skipping.attempt("trainer.stop_on_step=4").tensors(), before, atol=0, rtol=0)
    skipping.attempt()
    steps = [step for attempt in range(3) for step in skipping.events("step", attempt)]
    assert [step["loss"] for step in steps] == [None, whole[1], None, None, whole[4]]
    assert [step["step"] for step in steps if step["metrics"].get("skipped")] == [1, 3, 4]


def _rank_0_is_ahead():
    """Each step takes a minute by its clock, and none by the others'."""
    from recipe_worker.reporter import _Progress
    from recipe_worker.train import loop

    loop.time = SimpleNamespace(monotonic=lambda: 60 * _Progress.step * (os.environ["RANK"] == "0"))


@pytest.mark.parametrize(
    ("keys", "ranks", "saved"),
    [
        ("checkpoint.every_n_steps=2 checkpoint.save_top_k=0", 1, {2, 4, 6, 7}),
        ("checkpoint.every_n_minutes=1.5", 2, {2, 3, 5, 6, 7}),
    ],
)
def test_saving_has_an_interval_of_its_own(run, keys, ranks, saved):
    done = run("trainer.max_iter=7 trainer.val_check_interval=3", keys).attempt(ranks=ranks, fault=_rank_0_is_ahead)
    assert {event["step"] for event in done.events("checkpoint")} == saved
    assert [event["step"] for event in done.events("validation")] == [3, 6]
    assert "step=6" in done.checkpoint().name


def test_compiled_code_goes_to_the_users_cache_unless_that_cannot_be_written_or_another_is_named(tmp_path):
    def folders(cache, **named):
        with mock.patch.dict(os.environ, {"RECIPE_CACHE": str(cache), **named}, clear=True):
            keep_compiled_code()
            return [os.environ.get(name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")]

    assert folders(tmp_path, TRITON_CACHE_DIR="own") == [f"{tmp_path}/compiled/inductor", "own"]
    (tmp_path / "file").touch()
    assert folders(tmp_path / "file") == [None, None]


@pytest.fixture(scope="module")
def balanced(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("balanced"), BALANCED, recipe="tiny_moe").attempt()


def imbalances(run):
    return [step["metrics"]["expert_imbalance"] for step in run.events("step")]


def test_the_balancing_loss_is_that_of_transformers_on_each_sample():
    from transformers.models.mixtral.modeling_mixtral import load_balancing_loss_func

    model = SimpleNamespace(cp=1, tp=1, pp=1, num_experts=4, moe_router_topk=2, num_layers=1, moe_aux_loss_coeff=0.5)
    ranks = SimpleNamespace(dp=1, device="cpu", total=lambda value: value)
    balance = Balance(model, {"global_batch_size": 3, "micro_batch_size": 3, "seq_length": 7}, ranks, torch.tensor(8.0))
    scores = torch.randn(3, 7, 4, requires_grad=True)
    balance.attach(torch.ones(1), scores, scores.topk(2).indices).sum().backward()
    # Transformers counts each of a token's two choices in full.
    expected = sum(load_balancing_loss_func((sample,), 4, 2) for sample in scores) / 3 / 2
    torch.testing.assert_close(balance.latest(), expected.detach())
    torch.testing.assert_close(scores.grad, torch.autograd.grad(4 * expected, scores)[0])


def test_the_balancing_loss_keeps_the_experts_from_collapsing(run):
    weak, strong = (
        imbalances(
            run(f"trainer.max_iter=20 optim.lr=0.01 model.moe_aux_loss_coeff={weight}", recipe="tiny_moe").attempt()
        )
        for weight in (1e-9, 0.1)
    )
    assert strong[-1] < 1.15 and weak[-1] > 1.4


@pytest.mark.parametrize(
    ("ranks", "layout"),
    [
        (1, f"{RECOMPUTING} data.micro_batch_size=4"),
        (4, f"{RECOMPUTING} parallel.ep=2 parallel.cp=2"),
        pytest.param(4, "parallel.tp=2 parallel.ep=2", marks=pytest.mark.long),
        pytest.param(2, f"{RECOMPUTING} parallel.tp=2 parallel.sequence_parallel=true", marks=pytest.mark.long),
        pytest.param(2, f"{RECOMPUTING} parallel.pp=2 parallel.vpp=2", marks=pytest.mark.long),
    ],
)
def test_no_layout_changes_the_balancing_loss(run, balanced, ranks, layout):
    divided = run(BALANCED, layout, recipe="tiny_moe").attempt(ranks=ranks)
    assert_same_training(divided, balanced, within=1e-5)
    assert imbalances(divided) == pytest.approx(imbalances(balanced), rel=1e-5)
