"""The per-layer step and half precision, on the CPU and on a GPU where there is one."""

import math
from functools import cache, partial

import pytest
import torch
from train_faults import overflow_in_step, share_one_gpu, trace_only
from train_rig import Run, assert_same_training

from recipe_worker.train.optimizer import Schedule
from recipe_worker.train.streaming import layer_groups

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))
THREE_CLIPPED_STEPS = "trainer.max_iter=3 optim.lr=0.01 optim.eps=0.001 optim.clip_grad=0.1 model.vocab_size=1500"
THREE_CLIPPED_STEPS += " optim.groups=[{pattern:'*mlp*',lr_mult:0.5,wd_mult:3}] trainer.precision=fp32"


@pytest.fixture(params=["cpu", GPU])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return cache(lambda device: Run(tmp_path_factory.mktemp("plain"), THREE_CLIPPED_STEPS, device=device).attempt())


@pytest.mark.parametrize(
    ("prefetch", "offload_params"), [(0, False), (1, False), (2, False), (0, True), (1, True), (2, True)]
)
def test_the_per_layer_step_equals_the_plain_one_across_a_resume(run, plain, device, prefetch, offload_params):
    keys = f"optim.offload=per_layer optim.prefetch_layers={prefetch} parallel.offload_params={offload_params}"
    streamed = run(THREE_CLIPPED_STEPS, keys, device=device)
    if prefetch == 1:
        streamed.attempt("trainer.stop_on_step=2", ranks=2, fault=share_one_gpu)
    assert_same_training(streamed.attempt(ranks=2, fault=share_one_gpu), plain(device), within=1e-5)
    assert all(step["grad_norm"] > 0.1 for step in streamed.events("step"))
    assert len({group["weight_decay"] for group in streamed.events("train_start")[0]["optimizer_groups"]}) == 3


def test_offloaded_parameters_train_with_the_plain_step_too(run, plain, device):
    offloaded = run(THREE_CLIPPED_STEPS, "parallel.offload_params=true", device=device).attempt()
    assert_same_training(offloaded, plain(device), within=1e-5)


def test_layer_groups_cover_each_element_once_and_none_outgrows_a_block():
    sizes = {"embed_tokens.weight": 1000, "layers.1.a": 200, "layers.1.b": 56, "layers.10.a": 128, "norm.weight": 0}
    layers = layer_groups(sizes)
    for name, size in sizes.items():
        assert [index for layer in layers if name in layer for index in range(size)[layer[name]]] == list(range(size))
    assert layers[:2] == [{"layers.1.a": slice(0, 200), "layers.1.b": slice(0, 56)}, {"layers.10.a": slice(0, 128)}]
    assert max(sum(part.stop - part.start for part in layer.values()) for layer in layers) == 256


def test_the_schedule_rises_in_a_line_and_falls_in_a_cosine():
    schedule = Schedule(lr=1, min_lr=0.2, warmup_steps=2, max_steps=6)
    rates = [0.5, 1, 0.6 + 0.4 * math.sqrt(0.5), 0.6, 0.6 - 0.4 * math.sqrt(0.5), 0.2]
    assert [schedule.at(step) for step in range(1, 7)] == pytest.approx(rates)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("keys", ["", "parallel.offload_params=true optim.offload=per_layer"])
@pytest.mark.long
def test_half_precision_stays_close_to_fp32(run, plain, device, precision, keys):
    half = run(THREE_CLIPPED_STEPS, keys, f"trainer.precision={precision}", device=device).attempt()
    exact = plain(device).history()
    assert half.history() == {key: pytest.approx(row, rel=0.01) for key, row in exact.items()}
    assert half.history() != {key: pytest.approx(row, rel=1e-6) for key, row in exact.items()}
    assert half.events("train_start")[0]["dtypes"] == {"parameters": ["fp32"], "compute": precision}


@pytest.mark.parametrize("layout", ["parallel.tp=2", "parallel.pp=2 parallel.pipeline_dtype=fp32"])
@pytest.mark.long
def test_an_overflow_on_one_rank_skips_the_step_on_all_and_the_scale_is_saved(run, layout):
    half = run("trainer.max_iter=3 trainer.precision=fp16 model.num_layers=2", layout)
    before = half.attempt("trainer.stop_on_step=1", ranks=2).tensors()
    half.attempt("trainer.stop_on_step=2", ranks=2, fault=partial(overflow_in_step, 1, 1))
    assert half.events("step")[0]["metrics"] == {"loss_scale": 65536, "skipped": True}
    torch.testing.assert_close(half.tensors(), before, atol=0, rtol=0)
    assert half.attempt(ranks=2).events("step")[0]["metrics"] == {"loss_scale": 32768, "skipped": False}


@pytest.mark.parametrize("device", [GPU])
@pytest.mark.parametrize(
    "keys", ["trainer.precision=fp16", "trainer.precision=fp32", "trainer.precision=bf16 parallel.offload_params=true"]
)
def test_compiled_training_stays_close_to_fp32(run, plain, device, keys):
    compiled = run(THREE_CLIPPED_STEPS, keys, "trainer.compile=true", device=device).attempt()
    assert compiled.history() == {key: pytest.approx(row, rel=0.01) for key, row in plain(device).history().items()}


@pytest.mark.long
def test_the_compiled_half_precision_pass_gives_each_parameter_its_gradient(run):
    keys = "trainer.max_iter=1 model.num_layers=1 model.tie_embeddings=true"
    exact = run(keys, recipe="tiny_qwen2").attempt().tensors()
    half = run(keys, "trainer.precision=fp16 trainer.compile=true", recipe="tiny_qwen2").attempt(fault=trace_only)
    for key, moment in half.tensors().items():
        if key.startswith("optimizer.exp_avg."):
            assert (moment - exact[key]).norm() < 0.01 * exact[key].norm(), key


@pytest.mark.parametrize("device", [GPU])
def test_a_model_that_has_no_fused_kernels_is_compiled_with_activation_checkpointing(run, device):
    keys = f"{THREE_CLIPPED_STEPS} model.qk_norm=true"
    exact = run(keys).attempt().history()
    compiled = run(keys, "trainer.compile=true trainer.activation_checkpointing=true", device=device).attempt()
    assert compiled.history() == {key: pytest.approx(row, rel=0.02) for key, row in exact.items()}
