"""The state of a process's random generators, as plain data that `torch.load(weights_only=True)` accepts."""

import random
import sys
from typing import Any

import torch


def capture(device: torch.device) -> dict[str, Any]:
    state = {"python": random.getstate(), "torch": _as_text(torch.get_rng_state())}
    if numpy := sys.modules.get("numpy"):
        kind, keys, *rest = numpy.random.get_state()
        state["numpy"] = (kind, keys.tolist(), *rest)
    if device.type == "cuda":
        state["cuda"] = _as_text(torch.cuda.get_rng_state(device))
    return state


def restore(state: dict[str, Any], device: torch.device) -> None:
    random.setstate(state["python"])
    torch.set_rng_state(_as_tensor(state["torch"]))
    if "numpy" in state and (numpy := sys.modules.get("numpy")):
        numpy.random.set_state(state["numpy"])
    if "cuda" in state and device.type == "cuda":
        torch.cuda.set_rng_state(_as_tensor(state["cuda"]), device)


def _as_text(state: torch.Tensor) -> str:
    """Lightning's strategies would move or shard a tensor."""
    return bytes(state.tolist()).hex()


def _as_tensor(text: str) -> torch.Tensor:
    return torch.tensor(list(bytes.fromhex(text)), dtype=torch.uint8, device="cpu")
