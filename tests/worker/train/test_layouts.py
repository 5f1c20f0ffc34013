"""A layout never changes the result."""

from functools import cache

import pytest
import torch
from train_faults import share_one_gpu, trace_only
from train_rig import Run, assert_same_training

# A validation lies between the two steps. The large epsilon keeps Adam from blowing up the rounding of tiny gradients.
BASE = "trainer.max_iter=2 trainer.val_check_interval=1 trainer.limit_val_batches=1 checkpoint.save_top_k=0"
BASE += " optim.lr=0.01 optim.eps=0.001 optim.clip_grad=0.5"
ODD = "model.vocab_size=259 model.ffn_hidden_size=102 model.hidden_size=40 model.num_attention_heads=4"
ODD += " model.num_query_groups=2 data.seq_length=12"
MODELS = {
    "llama": ("tiny_llama", ""),
    "qwen2": ("tiny_qwen2", "model.tie_embeddings=true"),
    "qwen3": ("tiny_llama", "model.qk_norm=true model.head_size=12"),
    "moe": ("tiny_moe", "model.num_experts=4"),
    "odd": ("tiny_llama", f"{ODD} model.qkv_bias=true"),
    "odd_moe": ("tiny_moe", f"{ODD} model.num_experts=6 model.moe_router_topk=1 data.seq_length=11"),
}
SPLIT = "tp=2 sequence_parallel=true loss_parallel=true"
LAYOUTS = [
    ("llama", 2, "dp_shard=2"),
    ("llama", 2, "dp_replicate=2"),
    ("llama", 4, "dp_replicate=2 dp_shard=2"),
    ("llama", 2, "tp=2"),
    ("llama", 2, "tp=2 sequence_parallel=true"),
    ("llama", 4, "tp=4 loss_parallel=true"),
    ("llama", 4, f"{SPLIT} dp_shard=2"),
    ("llama", 4, "tp=2 dp_replicate=2"),
    ("qwen2", 4, f"{SPLIT} dp_shard=2"),
    ("odd", 4, f"{SPLIT} dp_shard=2"),
    ("odd", 2, "tp=2"),
    ("qwen3", 2, "tp=2"),
    ("llama", 2, "pp=2"),
    ("llama", 4, "pp=4"),
    ("llama", 2, "pp=2 vpp=2"),
    ("llama", 4, "pp=2 dp_shard=2 order=tp-cp-ep-pp-dp"),
    ("llama", 4, "pp=2 vpp=2 dp_replicate=2"),
    ("llama", 4, f"pp=2 {SPLIT}"),
    ("llama", 2, "cp=2"),
    ("llama", 4, "cp=4"),
    ("llama", 4, "cp=2 dp_shard=2"),
    ("llama", 4, "cp=2 dp_replicate=2"),
    ("llama", 4, f"cp=2 {SPLIT}"),
    ("llama", 4, "cp=2 pp=2"),
    ("moe", 2, "dp_shard=2"),
    ("moe", 2, "ep=2"),
    ("moe", 4, "ep=2 dp_shard=4"),
    ("moe", 4, "ep=2 dp_replicate=2"),
    ("moe", 4, f"ep=2 {SPLIT}"),
    ("moe", 4, "ep=4 etp=1 tp=2"),
    ("moe", 4, "ep=2 cp=2"),
    ("moe", 4, "ep=2 pp=2"),
    ("odd_moe", 4, "ep=2 tp=2"),
    ("llama", 8, f"{SPLIT} pp=2 vpp=2 dp_shard=2"),
]

# `npm test` runs one layout for each way of dividing the work, and `npm run test:long` runs the others.
USUAL = {
    ("llama", "dp_shard=2"),
    ("llama", "dp_replicate=2"),
    ("llama", f"{SPLIT} dp_shard=2"),
    ("llama", "pp=2 vpp=2"),
    ("llama", "cp=2"),
    ("moe", "ep=2"),
}
CASES = [pytest.param(*case, marks=[] if (case[0], case[2]) in USUAL else pytest.mark.long) for case in LAYOUTS]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    @cache
    def reference(model):
        recipe, keys = MODELS[model]
        return Run(tmp_path_factory.mktemp("alone"), BASE, keys, recipe=recipe).attempt()

    return reference


def parallel(layout):
    return " ".join(f"parallel.{key}" for key in layout.split())


@pytest.mark.parametrize(("model", "ranks", "layout"), CASES)
def test_a_layout_trains_as_one_process_does(run, alone, model, ranks, layout):
    recipe, keys = MODELS[model]
    divided = run(BASE, keys, recipe=recipe).attempt(parallel(layout), ranks=ranks)
    assert_same_training(divided, alone(model), within=1e-5)

    (start,), (expected,) = divided.events("train_start"), alone(model).events("train_start")
    assert start["parameters"] == expected["parameters"]
    assert sorted(start["trainable"]) == sorted(expected["trainable"])
    assert start["modules"].keys() == expected["modules"].keys()
    for key, value in (setting.split("=") for setting in layout.split()):
        assert {str(config[key]).lower() for config in start["modules"].values()} == {value}
    assert len(list(divided.checkpoint().glob("weights/*.distcp"))) == 2 * ranks


@pytest.mark.long
def test_a_compiled_layout_trains_as_one_uncompiled_process_does(run, alone):
    recipe, keys = MODELS["moe"]
    compiled = run(BASE, keys, parallel(SPLIT), "trainer.compile=true", recipe=recipe)
    assert_same_training(compiled.attempt(ranks=2, fault=trace_only), alone("moe"), within=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("model", "layout"), [("llama", SPLIT), ("llama", "cp=2"), ("moe", "ep=2")])
def test_a_layout_on_cuda_trains_as_one_cpu_process_does(run, alone, model, layout):
    recipe, keys = MODELS[model]
    exact, half = (
        run(BASE, keys, parallel(layout), precision, recipe=recipe, device="cuda").attempt(ranks=2, fault=share_one_gpu)
        for precision in ("trainer.precision=fp32", "trainer.precision=bf16")
    )
    assert_same_training(exact, alone(model), within=1e-5)
    assert half.history() == {key: pytest.approx(row, rel=0.03) for key, row in exact.history().items()}
