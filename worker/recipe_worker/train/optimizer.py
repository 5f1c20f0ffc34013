"""AdamW over each rank's own shards, its parameter groups, and its schedule."""

import math
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

import torch
from torch import Tensor

from recipe_worker.train.config import Section
from recipe_worker.train.shards import laid_out_as, local

MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass
class Group:
    lr: float
    weight_decay: float
    parameters: list[str] = field(default_factory=list)


class Operands(NamedTuple):
    """What the update of one parameter, or of a slice of it, reads and writes."""

    weight: Tensor
    grad: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor


class Correction(NamedTuple):
    """The gradients are divided by `grad_scale`, and the step is skipped where `found_inf` is 1."""

    grad_scale: Tensor
    found_inf: Tensor


class AdamW:
    """Calls PyTorch's fused kernel itself: `torch.optim` takes neither mixed meshes nor moments that live elsewhere.

    Its settings are never saved, so that those of the plan hold after a resume.
    """

    def __init__(self, parameters: dict[str, Tensor], config: Section, device: torch.device) -> None:
        self.parameters, self.groups = parameters, _groups(parameters, config)
        self.steps = torch.zeros((), device=device)
        self._betas, self._eps = config["betas"], config["eps"]
        self._moments = self._allocate({name: local(parameter.detach()) for name, parameter in parameters.items()})

    @torch.no_grad()
    def step(self, lr_factor: float, correction: Correction) -> None:
        correction = Correction(*(value.to(self.steps.device) for value in correction))
        self.steps += 1 - correction.found_inf
        operands = {}
        for name, parameter in self.parameters.items():
            assert parameter.grad is not None, f"{name} got no gradient"
            if local(parameter).numel():
                operands[name] = Operands(local(parameter), local(parameter.grad), *self._moments[name])
        self._update_all(operands, lr_factor, correction)

    def state(self) -> dict[str, Tensor]:
        """The moments themselves, not copies, each divided over the ranks as its parameter is."""
        return {
            f"{kind}.{name}": laid_out_as(self.parameters[name], moment)
            for name, moments in self._moments.items()
            for kind, moment in zip(MOMENTS, moments, strict=True)
        }

    def _allocate(self, shards: dict[str, Tensor]) -> dict[str, list[Tensor]]:
        return {name: [torch.zeros_like(shard) for _ in MOMENTS] for name, shard in shards.items()}

    def _update_all(self, operands: dict[str, Operands], lr_factor: float, correction: Correction) -> None:
        self._update(operands, lr_factor, correction)

    def _update(self, operands: dict[str, Operands], lr_factor: float, correction: Correction) -> None:
        for group in self.groups:
            if members := [operands[name] for name in group.parameters if name in operands]:
                weights, grads, exp_avgs, exp_avg_sqs = zip(*members, strict=True)
                torch._fused_adamw_(
                    weights,
                    grads,
                    exp_avgs,
                    exp_avg_sqs,
                    [],
                    [self.steps] * len(members),
                    lr=group.lr * lr_factor,
                    beta1=self._betas[0],
                    beta2=self._betas[1],
                    weight_decay=group.weight_decay,
                    eps=self._eps,
                    amsgrad=False,
                    maximize=False,
                    grad_scale=correction.grad_scale,
                    found_inf=correction.found_inf,
                )


@dataclass(frozen=True)
class Schedule:
    """A function of the step alone, so that it has no state to save."""

    lr: float
    min_lr: float
    warmup_steps: int
    max_steps: int
    kind: str = "cosine"
    decay_steps: int | None = None

    def at(self, step: int) -> float:
        """The learning rate of a step, counting from 1."""
        if step <= self.warmup_steps:
            return self.lr * step / self.warmup_steps
        length = self.max_steps - self.warmup_steps
        if self.kind == "wsd":
            length = self.decay_steps or math.ceil(length / 5)
        progress = min(1, max(0, step - (self.max_steps - length)) / length)
        if self.kind == "cosine":
            return self.min_lr + (self.lr - self.min_lr) * (1 + math.cos(math.pi * progress)) / 2
        # In a constant schedule, the plan makes `min_lr` equal to `lr`.
        return self.lr - (self.lr - self.min_lr) * progress


def _groups(parameters: dict[str, Tensor], config: Section) -> list[Group]:
    groups: dict[tuple[float, float], Group] = {}
    for name, parameter in parameters.items():
        matches = (rule for rule in config["groups"] if fnmatchcase(name, rule["pattern"]))
        rule = next(matches, {"lr_mult": 1, "wd_mult": None})
        wd_mult = 1 if rule["wd_mult"] is None else rule["wd_mult"]
        decay = config["weight_decay"] * wd_mult if parameter.ndim > 1 else 0.0
        settings = (config["lr"] * rule["lr_mult"], decay)
        groups.setdefault(settings, Group(*settings)).parameters.append(name)
    return list(groups.values())
