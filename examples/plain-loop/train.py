import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from recipe_worker import Reporter, instantiate


class Net(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.Linear(8, width), nn.GELU(), nn.Linear(width, 1))


def main(config):
    reporter = Reporter()
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(instantiate(config["model"]))
    matrices = {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": config["weight_decay"]}
    biases = {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0}
    optimizer = torch.optim.AdamW([matrices, biases], lr=config["lr"])
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, config["steps"])
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}

    step = 0
    if checkpoint := reporter.last_checkpoint:
        state = torch.load(checkpoint)
        step = state["step"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
    reporter.train_start(model, optimizer, scheduler, step=step, max_steps=config["steps"], resumed_from=checkpoint)

    stop = False
    while step < config["steps"] and not stop:
        inputs, targets = batch(step)
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        reporter.step(step, loss=mean_over_ranks(loss), lr=scheduler.get_last_lr()[0])
        scheduler.step()

        stop = reporter.should_stop()
        if dist.get_rank() == 0 and (stop or step % config["save_every"] == 0 or step == config["steps"]):
            path = Path(config["out"], "checkpoints", f"step-{step}.pt")
            save({"step": step, **{name: part.state_dict() for name, part in parts.items()}}, path)
            reporter.checkpoint(step, path)

    reporter.train_end(step)
    dist.destroy_process_group()
    return {"steps": step}


def batch(step):
    """This rank's share of a batch that depends only on the step, so that a resumed run sees the same data."""
    inputs = torch.randn(64, 8, generator=torch.Generator().manual_seed(step))[dist.get_rank() :: dist.get_world_size()]
    return inputs, inputs.sum(1, keepdim=True).tanh()


def mean_over_ranks(loss):
    total = loss.detach().clone()
    dist.all_reduce(total)
    return total / dist.get_world_size()


def save(state, path):
    path.parent.mkdir(exist_ok=True)
    torch.save(state, f"{path}.tmp")
    os.replace(f"{path}.tmp", path)
