"""Clipping and fp16's loss scale. Both follow from one norm that all ranks share, and neither waits for the device."""

from collections.abc import Iterable

import torch
from torch import Tensor

from recipe_worker.train.optimizer import Correction
from recipe_worker.train.parallel.ranks import Ranks
from recipe_worker.train.shards import local, shard_count

_INITIAL_SCALE = 2.0**16
_GROWTH_INTERVAL = 2000


class GradientControl:
    """`torch.amp.GradScaler` judges overflow on each rank alone, so under tensor parallelism they would disagree."""

    def __init__(self, parameters: Iterable[Tensor], ranks: Ranks, max_norm: float, scaled: bool) -> None:
        self._parameters, self._ranks, self._max_norm, self.scaled = list(parameters), ranks, max_norm, scaled
        # A shard that several ranks hold counts once in the norm.
        shares = [shard_count(parameter) / ranks.stage_size for parameter in self._parameters]
        self._shares = torch.tensor(shares, device=local(self._parameters[0]).device)
        self.loss_scale = torch.tensor(_INITIAL_SCALE if scaled else 1.0, device=ranks.device)
        self._good_steps = torch.zeros((), dtype=torch.int32, device=ranks.device)

    @torch.no_grad()
    def judge(self) -> tuple[Tensor, Correction]:
        """The norm of the whole model's gradient, and what the optimizer must do about it. Updates the loss scale."""
        grads = [local(parameter.grad) for parameter in self._parameters if parameter.grad is not None]
        squares = (_squared_norms(grads) * self._shares).sum()
        norm = self._ranks.total(squares).sqrt() / self.loss_scale
        excess = ((norm + 1e-6) / self._max_norm).clamp(min=1) if self._max_norm else 1
        overflow = (~norm.isfinite() & self.scaled).float()
        correction = Correction(self.loss_scale * excess, overflow)
        if self.scaled:
            torch._amp_update_scale_(self.loss_scale, self._good_steps, overflow, 2.0, 0.5, _GROWTH_INTERVAL)
        return norm, correction

    def state(self) -> tuple[float, int] | None:
        return (float(self.loss_scale), int(self._good_steps)) if self.scaled else None

    def restore(self, state: tuple[float, int] | None) -> None:
        if state and self.scaled:
            self.loss_scale.fill_(state[0])
            self._good_steps.fill_(state[1])


def _squared_norms(tensors: list[Tensor]) -> Tensor:
    if tensors[0].is_cuda:
        return torch.stack(torch._foreach_norm(tensors)).square()
    # The CPU's norm adds up in one run, and its error on a large tensor would depend on how that is divided.
    return torch.stack([tensor.square().sum() for tensor in tensors])
