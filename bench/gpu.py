"""Speed and memory on one GPU, beside baselines: `python bench/gpu.py [throughput] [start] [optimizer] [memory]`.

Needs `npm run build`, and a Python with PyTorch and Transformers. Liger and torchtitan are timed if they are there.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

import peers
import torch

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "worker"))

FULL = ["small_llama", "experiment=full"]
NO_CHECKPOINTS = ["checkpoint.save_top_k=0", "checkpoint.save_last=false"]
BILLION = "model.hidden_size=2048 model.ffn_hidden_size=8192 model.num_layers=16 model.num_attention_heads=32"
BILLION += " data.micro_batch_size=8"
# Each shape's overrides, and how many steps warm it up and are timed. The peers take fewer.
SHAPES = {"145M": ("", 10, 50), "1.1B": (BILLION, 5, 20)}
WIDE = "model.hidden_size=2048 model.ffn_hidden_size=5632 model.num_layers=20 data.seq_length=4096"
MEMORY_SHAPES = [
    "small_llama experiment=full",
    "small_llama experiment=full trainer.compile=false",
    "small_llama experiment=full trainer.compile=false trainer.precision=fp32 data.global_batch_size=4",
    f"small_llama experiment=full {BILLION}",
    f"small_llama experiment=full {BILLION} trainer.activation_checkpointing=true",
    f"small_llama {WIDE} trainer.activation_checkpointing=true",
    "llama3_ci",
    f"small_llama {WIDE}",
    f"small_llama {WIDE} optim.offload=per_layer",
    f"small_llama {WIDE} optim.offload=per_layer parallel.offload_params=true",
    "small_llama data.seq_length=2048 data.micro_batch_size=2 model.num_experts=8",
    "llama3_8b model.num_layers=2 parallel.cp=1 launcher.nodes=1 launcher.gpus_per_node=1 data.global_batch_size=2",
]


def throughput():
    """Tokens a second of `small_llama experiment=full` in two sizes, by the clock on the wall between step events."""
    for size, (overrides, warm_up, timed) in SHAPES.items():
        plan, steps = train(*FULL, *overrides.split(), f"trainer.max_iter={warm_up + timed}")
        ours = (steps[-2]["time"] - steps[warm_up - 2]["time"]) / timed  # The last event is not a step late.
        show_speed(f"{size}, recipe run", ours, ours, plan["derived"])
        if not overrides:
            show_speed(
                f"{size}, with no events or callbacks", bare_step_seconds(plan, warm_up, timed), ours, plan["derived"]
            )
        for name, step in peers.steps(plan["config"]):
            show_speed(f"{size}, {name}", mean_seconds(step, 3, timed // 4), ours, plan["derived"])
            del step
            gc.collect()
            torch.cuda.empty_cache()


def start():
    """Seconds from the launch of `small_llama experiment=full` to the event of its first step."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, RECIPE_CACHE=cache):
        for name in ("an empty cache", "the cache of the run before"):
            launched = time.time()
            _, steps = train(*FULL, "trainer.max_iter=1")
            print(f"{name:46} {steps[0]['time'] - launched:5.1f} s")


def optimizer():
    """One AdamW step on a billion parameters."""
    from recipe_worker.train import Decoder
    from recipe_worker.train.config import model_keys
    from recipe_worker.train.optimizer import Correction
    from recipe_worker.train.streaming import StreamedAdamW

    config = json.loads(recipe("plan", "small_llama", *WIDE.split(), "--json"))["config"]
    with torch.device("cuda"):
        parameters = dict(Decoder(**model_keys(config)).named_parameters())
        correction = Correction(torch.tensor(1.0), torch.tensor(0.0))
    for parameter in parameters.values():
        parameter.data.normal_()
        parameter.grad = torch.randn_like(parameter)
    count = sum(parameter.numel() for parameter in parameters.values())
    floor = copy_floor_seconds(8 * count)

    def show(name, seconds, remark=""):
        print(f"{name:46} {seconds * 1000:7.0f} ms {seconds / floor:5.2f}x the floor {remark}")

    show(f"copying the state of {count:,} both ways", floor)
    for prefetch in (0, 1, 2):
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        streamed = StreamedAdamW(parameters, {**config["optim"], "prefetch_layers": prefetch}, torch.device("cuda:0"))
        seconds = median_seconds(lambda step=streamed.step: step(1.0, correction), 5)
        share = (torch.cuda.max_memory_allocated() - before) / (8 * count)
        show(f"per_layer, prefetch_layers={prefetch}", seconds, f"with {share:.1%} of the state on the GPU")
        del streamed

    on_host = [parameter.detach().cpu().requires_grad_() for parameter in parameters.values()]
    for copy, parameter in zip(on_host, parameters.values(), strict=True):
        copy.grad = parameter.grad.cpu()
    for name, fused in (("default", None), ("fused", True)):
        seconds = median_seconds(torch.optim.AdamW(on_host, fused=fused).step, 3)
        show(f"{name} CPU AdamW, {torch.get_num_threads()} threads", seconds)


def memory():
    """`derived.memory_gib_per_rank` against the most that PyTorch had allocated after three steps."""
    for shape in MEMORY_SHAPES:
        plan, steps = train(*shape.split(), "trainer.max_iter=3")
        estimate, peak = plan["derived"]["memory_gib_per_rank"], steps[-1]["metrics"]["peak_memory_gib"]
        print(f"estimated {estimate:5.2f} GiB, measured {peak:5.2f}, {estimate / peak - 1:+4.0%}: {shape}")


def recipe(*arguments, cwd=ROOT):
    command, env = ["node", ROOT / "dist/recipe.js", *arguments], {**os.environ, "RECIPE_PYTHON": sys.executable}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return result.stdout


def train(*arguments):
    """The plan and the step events of a real run."""
    with tempfile.TemporaryDirectory() as folder:
        recipe("run", *arguments, *NO_CHECKPOINTS, "--run-dir", "run", cwd=folder)
        lines = Path(folder, "run/attempts/0/events/rank-0.jsonl").read_text().splitlines()
        steps = [event for event in map(json.loads, lines) if event["type"] == "step"]
        return json.loads(Path(folder, "run/plan.json").read_text()), steps


def bare_step_seconds(plan, warm_up, timed):
    from recipe_worker import instantiate
    from recipe_worker.train.parallel.ranks import Ranks
    from recipe_worker.train.trainer import Trainer
    from recipe_worker.train.weights import set_first_weights

    config = plan["config"]
    data = instantiate({**config["data"], "paths": [str(ROOT / "data/sample.txt")]})
    data.prepare(config["model"]["vocab_size"], 1, print)
    trainer = Trainer(config, Ranks(config, plan["derived"]["mesh"]), data)
    set_first_weights(trainer, print)
    return mean_seconds(trainer.train_step, warm_up, timed)


def show_speed(name, seconds, ours, derived):
    from recipe_worker.train.progress import peak_flops

    speed, peak = derived["tokens_per_step"] / seconds, peak_flops(torch.cuda.get_device_name())
    mfu = f"{speed * derived['flops_per_token'] / peak:.1%} MFU" if peak else ""
    print(f"{name:46} {speed:9,.0f} tokens/s {mfu}, recipe is {seconds / ours:.2f} times as fast")


def copy_floor_seconds(size):
    """The time to copy this many bytes from pinned memory to the GPU, while as many go back."""
    piece = 2**30
    hosts = [torch.empty(piece, dtype=torch.uint8, pin_memory=True) for _ in range(2)]
    devices = [torch.empty(piece, dtype=torch.uint8, device="cuda") for _ in range(2)]
    trips = [(torch.cuda.Stream(), devices[0], hosts[0]), (torch.cuda.Stream(), hosts[1], devices[1])]

    def both_ways():
        for _ in range(8):
            for stream, target, source in trips:
                with torch.cuda.stream(stream):
                    target.copy_(source, non_blocking=True)

    return median_seconds(both_ways, 5) * size / (8 * piece)


def mean_seconds(action, warm_up, times):
    for _ in range(warm_up):
        action()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(times):
        action()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / times


def median_seconds(action, times):
    return median(mean_seconds(action, int(index == 0), 1) for index in range(times))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, start, optimizer, memory)}
    if not torch.cuda.is_available() or not set(sys.argv[1:]) <= parts.keys():
        sys.exit(f"{__doc__}It needs a CUDA GPU too.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for name in sys.argv[1:] or parts:
        print(f"\n{parts[name].__doc__}")
        parts[name]()
        torch.cuda.empty_cache()
