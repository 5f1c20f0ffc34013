"""Gradient descent on a parabola."""

import json
import os
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

OmegaConf.register_new_resolver("halve", lambda value: value / 2)


@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(cfg):
    rank = int(os.environ.get("RANK", 0))
    state = json.loads(Path(cfg.ckpt_path).read_text()) if cfg.ckpt_path else {"step": 0, "x": cfg.start, "speed": 0}
    print(f"{cfg.user} runs {HydraConfig.get().runtime.choices.optimizer} on rank {rank} from step {state['step']}")
    while state["step"] < cfg.trainer.steps:
        state["speed"] = cfg.optimizer.momentum * state["speed"] + 2 * (state["x"] - cfg.goal)
        state["x"] -= cfg.optimizer.lr * state["speed"]
        state["step"] += 1
    print(f"x = {state['x']:.4f} after {state['step']} steps")
    if rank == 0:
        Path(cfg.checkpoint_dir).mkdir(exist_ok=True)
        Path(cfg.checkpoint_dir, f"step-{state['step']}.json").write_text(json.dumps(state))


if __name__ == "__main__":
    main()
