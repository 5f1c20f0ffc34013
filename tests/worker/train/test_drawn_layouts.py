"""Whatever compiles, runs. RECIPE_LAYOUT_DRAWS and RECIPE_LAYOUT_SEED widen the search."""

import math
import os
import random
import subprocess

import pytest
from train_rig import ROOT, assert_same_training

DRAWS = int(os.environ.get("RECIPE_LAYOUT_DRAWS", 6))
SEED = os.environ.get("RECIPE_LAYOUT_SEED", "0")
STEP = "trainer.max_iter=1 trainer.limit_val_batches=1 optim.eps=0.001"
WHICH_COMPILE = """
import { readFileSync } from "node:fs";
import { compile, loadRecipe } from "./dist/index.js";
const recipe = await loadRecipe("tiny_llama");
for (const [index, line] of readFileSync(0, "utf8").split("\\n").entries()) {
  try {
    compile(recipe, line.split(" "));
    console.log(index);
  } catch (error) {
    if (error.exitCode !== 2) throw error;
  }
}
"""


def draw(rng):
    """A model, and a layout of up to 6 ranks that may or may not suit it. The compiler is the only judge."""
    pick = rng.choice
    groups, experts = pick([1, 2, 3, 4, 6]), pick([0, 0, 2, 3, 4])
    heads = groups * pick([1, 2])
    model = {
        "model.num_layers": pick([1, 2, 3, 4, 4, 6]),
        "model.num_query_groups": groups,
        "model.num_attention_heads": heads,
        "model.hidden_size": heads * pick([2, 6, 8]),
        "model.ffn_hidden_size": pick([6, 10, 12, 36]),
        "model.vocab_size": pick([256, 257, 301]),
        "model.qkv_bias": pick([False, True]),
        "model.tie_embeddings": pick([False, False, True]),
        "model.num_experts": experts,
        "data.seq_length": pick([1, 6, 7, 12, 24]),
        "data.global_batch_size": pick([2, 4, 6, 12]),
    }
    while True:
        degrees = {axis: pick([1, 1, 2, 2, 3]) for axis in ("tp", "pp", "cp", "dp_replicate", "dp_shard")}
        if 1 < math.prod(degrees.values()) <= 6:
            break
    layout = {
        **degrees,
        "vpp": pick([1, 2]) if degrees["pp"] > 1 else 1,
        "ep": pick([1, 2, 3]) if experts else 1,
        "etp": pick(["null", 1, 2]) if experts else "null",
        "sequence_parallel": degrees["tp"] > 1 and pick([False, True]),
        "loss_parallel": degrees["tp"] > 1 and pick([False, True]),
        "offload_params": pick([False, False, True]),
        "order": pick(["tp-cp-ep-dp-pp", "tp-cp-ep-pp-dp"]),
    }
    resources = {f"parallel.{key}": value for key, value in layout.items()}
    resources |= {"optim.offload": pick(["none", "per_layer"]), "data.micro_batch_size": pick([1, 2])}
    return words(model), words(resources), math.prod(degrees.values())


def words(keys):
    return " ".join(f"{key}={value}" for key, value in keys.items())


@pytest.fixture(scope="module")
def accepted():
    rng = random.Random(SEED)
    drawn = [draw(rng) for _ in range(100 * DRAWS)]
    lines = "\n".join(f"{STEP} {model} {layout} launcher.nproc_per_node={ranks}" for model, layout, ranks in drawn)
    command = ["node", "--input-type=module", "--eval", WHICH_COMPILE]
    indexes = subprocess.run(command, cwd=ROOT, input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [drawn[int(index)] for index in indexes.split()]


@pytest.mark.parametrize("index", range(DRAWS))
@pytest.mark.long
def test_a_drawn_layout_that_compiles_trains_as_one_process_does(run, accepted, index):
    model, layout, ranks = accepted[index]
    print(model, layout)
    divided = run(STEP, model).attempt(layout, ranks=ranks)
    assert_same_training(divided, run(STEP, model, "data.micro_batch_size=1").attempt(), within=1e-5)
