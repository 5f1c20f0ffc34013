"""Forward and backward passes over a divided model: one micro batch after another, or through a pipeline."""

from typing import Any

import torch
from torch import Tensor
from torch.distributed.fsdp import FSDPModule

from recipe_worker.train.batch import Batch
from recipe_worker.train.experts import Experts
from recipe_worker.train.loss import cross_entropy
from recipe_worker.train.model import Decoder
from recipe_worker.train.parallel.layout import Layout
from recipe_worker.train.parallel.tensor import vocabulary_loss
from recipe_worker.train.shards import local


class ShardedPasses:
    def __init__(self, stages: list[Decoder], layout: Layout, compiled: bool, device: torch.device) -> None:
        self._stages, self._layout, self._weight = stages, layout, torch.ones((), device=device)
        self._config = stages[0].config
        self._modules = [module for stage in stages for module in stage.modules()]
        self._cross_entropy = torch.compile(cross_entropy) if compiled else cross_entropy

    def train(self, batch: Batch, weight: Tensor) -> Tensor:
        self._weight.copy_(weight)
        for stage in self._stages:
            stage.zero_grad()
        loss = self._run(batch, backward=True)
        for module in self._modules:
            if isinstance(module, Experts):
                grads = [local(weight.grad) for weight in module.parameters() if weight.grad is not None]
                torch._foreach_mul_(grads, self._layout.expert_grad_scale)
        return loss

    @torch.no_grad()
    def evaluate(self, batch: Batch) -> Tensor:
        loss = self._run(batch, backward=False)
        # Only a backward pass would let go of the gathered weights, which the next optimizer step makes stale.
        for module in self._modules:
            if isinstance(module, FSDPModule):
                module.reshard()
        return loss

    def _run(self, batch: Batch, backward: bool) -> Tensor:
        model: Any = self._stages[0]
        losses, count = [], len(batch.inputs)
        for index, (inputs, targets, *documents) in enumerate(batch.micro_batches()):
            model.set_requires_all_reduce(index == count - 1)
            loss = self._loss(model(inputs, *documents), targets)
            if backward:
                loss.backward(self._weight / count)
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self._config.tp > 1:
            return vocabulary_loss(logits, targets, self._layout.mesh["tp"], self._config)
        return self._cross_entropy(logits, targets)


class PipelinePasses(ShardedPasses):
    """1F1B, interleaved where a rank has several stages. Ranks that lack the last stage give a loss of 0."""

    _schedule: Any = None

    def _run(self, batch: Batch, backward: bool) -> Tensor:
        self._schedule = self._schedule or self._make_schedule(len(batch.inputs))
        losses: list[Tensor] = []
        arguments = [batch.inputs.flatten(0, 1)] if self._stages[0].is_first else []
        options = {"target": batch.targets.flatten(0, 1), "losses": losses} if self._stages[-1].is_last else {}
        (self._schedule.step if backward else self._schedule.eval)(*arguments, **options, return_outputs=False)
        return torch.stack(losses).detach().sum() / self._weight if losses else torch.zeros(())

    def _make_schedule(self, count: int) -> Any:
        from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleInterleaved1F1B

        total, group = self._config.pp * self._config.vpp, self._layout.mesh.get_group("pp")
        stages: Any = [
            PipelineStage(part, part.stage, total, self._weight.device, group=group) for part in self._stages
        ]

        def scaled_loss(logits: Tensor, targets: Tensor) -> Tensor:
            return self._loss(logits, targets) * (self._weight / count)

        if len(stages) > 1:
            return ScheduleInterleaved1F1B(stages, count, loss_fn=scaled_loss, scale_grads=False)
        return Schedule1F1B(stages[0], count, loss_fn=scaled_loss, scale_grads=False)
