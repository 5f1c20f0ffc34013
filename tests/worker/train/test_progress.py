from functools import partial

import pytest
from train_faults import device_with_peak

from recipe_worker.train.progress import peak_flops


def test_mfu_is_the_models_arithmetic_over_the_peak_of_all_devices(run):
    steps = run("trainer.max_iter=2").attempt(ranks=2, fault=partial(device_with_peak, 1e9)).events("step")
    # The output layer, then each block's attention, network and norms, then the last norm. Embedding is a look-up.
    weights = 512 * 64 + 4 * (2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 192 + 2 * 64) + 64
    flops_per_token = 6 * weights + 12 * 4 * 64 * 32
    assert [step["metrics"]["mfu"] / step["tokens_per_s"] for step in steps] == pytest.approx(
        [flops_per_token / 2e9] * 2
    )


def test_a_device_is_known_by_the_name_that_cuda_gives_it():
    names = ["NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe", "NVIDIA A100-SXM4-80GB", "NVIDIA RTX A1000", "Tesla T4", ""]
    assert list(map(peak_flops, names)) == [989e12, 756e12, 312e12, None, None, None]
