"""The fused passes against autograd. Without a GPU, Triton's interpreter runs the same kernels."""

import copy
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from train_rig import ROOT

from recipe_worker.train import Decoder
from recipe_worker.train.batch import Batch
from recipe_worker.train.loss import IGNORED
from recipe_worker.train.solo import SoloPasses

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SHAPE = {
    **{"num_layers": 2, "hidden_size": 36, "ffn_hidden_size": 50, "num_attention_heads": 3, "num_query_groups": 1},
    **{"head_size": 24, "vocab_size": 8300, "seq_length": 9, "rotary_base": 100, "norm_epsilon": 1e-5},
    **{"init_method_std": 1, "qkv_bias": False, "tie_embeddings": False, "num_experts": 0, "moe_router_topk": 0},
}


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_the_fused_passes_give_the_loss_and_the_gradients_of_autograd():
    # Triton chooses its interpreter when it is first imported, so this takes a process of its own.
    env = {**os.environ, "TRITON_INTERPRET": str(int(DEVICE.type == "cpu")), "PYTHONPATH": str(ROOT / "worker")}
    compared = subprocess.run([sys.executable, __file__], env=env, capture_output=True, text=True)
    assert compared.returncode == 0, compared.stderr


def compare(is_unusual):
    """The unusual model has biases, tied embeddings, activation checkpointing and packed conversations."""
    from recipe_worker.train.fused.passes import FusedPasses

    torch.manual_seed(0)
    switches = dict.fromkeys(["qkv_bias", "tie_embeddings", "activation_checkpointing"], is_unusual)
    model = Decoder(**SHAPE | switches).to(DEVICE)
    model.set_positions(torch.arange(9, device=DEVICE))
    for parameter in model.parameters():
        parameter.data.normal_(mean=float(parameter.ndim == 1), std=0.2)
    inputs, targets = torch.randint(8300, (2, 2, 2, 9), device=DEVICE)
    inputs[..., 5] = inputs[..., 0]
    batch, weight = Batch(inputs, targets), torch.tensor(4.0, device=DEVICE)
    if is_unusual:
        batch = Batch(inputs, targets.masked_fill(targets % 3 == 0, IGNORED), (inputs % 4 == 0).cumsum(-1))

    reference = copy.deepcopy(model)
    expected = SoloPasses(reference, torch.float32, False, DEVICE).train(batch, weight)
    fused = FusedPasses(model, torch.float32, DEVICE)
    torch.testing.assert_close(fused.train(batch, weight), expected)
    torch.testing.assert_close(fused.evaluate(batch), expected)
    for (name, found), wanted in zip(model.named_parameters(), reference.parameters(), strict=True):
        assert (found.grad - wanted.grad).norm() < 1e-4 * wanted.grad.norm(), name


if __name__ == "__main__":
    compare(is_unusual=False)
    compare(is_unusual=True)
