"""Forward and backward passes in one process, where nothing is divided and a CUDA graph can hold a micro batch."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from recipe_worker.train.loss import cross_entropy
from recipe_worker.train.model import Attention, Decoder, FeedForward


class SoloPasses:
    """In half precision, the passes run on a copy of the model, cast once a step. Gradients add up in fp32."""

    def __init__(self, model: Decoder, dtype: torch.dtype, compiled: bool, loss_scale: Tensor) -> None:
        self._working = model if dtype == torch.float32 else copy.deepcopy(model).to(dtype)
        self._masters: list[Tensor] = list(model.parameters())
        self._copies: list[Tensor] = [] if self._working is model else list(self._working.parameters())
        self._grads = [torch.zeros_like(master) for master in self._masters]
        for master, grad in zip(self._masters, self._grads, strict=True):
            master.grad = grad
        self._loss_scale = loss_scale
        self._training_loss, self._accumulate = self._loss, _accumulate
        if compiled:
            for module in self._working.modules():
                if isinstance(module, Attention | FeedForward):
                    module.fused = True
            self._training_loss, self._accumulate = torch.compile(self._loss), torch.compile(_accumulate)
        # Routing reads token counts back from the device, which a graph cannot do.
        self._wants_graph = compiled and loss_scale.is_cuda and not model.config.num_experts
        self._pass: Callable[[Tensor, Tensor], Tensor] | None = None

    def train(self, inputs: Tensor, targets: Tensor) -> Tensor:
        self._cast()
        if self._pass is None:
            self._weight = self._loss_scale / len(inputs)
            self._pass = _graphed(self._both_ways, inputs[0], targets[0]) if self._wants_graph else self._both_ways
        torch.div(self._loss_scale, len(inputs), out=self._weight)
        torch._foreach_zero_(self._grads)
        return torch.stack([self._pass(*micro) for micro in zip(inputs, targets, strict=True)]).mean()

    @torch.no_grad()
    def evaluate(self, inputs: Tensor, targets: Tensor) -> Tensor:
        self._cast()
        return torch.stack([self._loss(*micro) for micro in zip(inputs, targets, strict=True)]).mean()

    def _loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(self._working(inputs), targets)

    def _both_ways(self, inputs: Tensor, targets: Tensor) -> Tensor:
        loss = self._training_loss(inputs, targets)
        if self._copies:
            self._accumulate(self._grads, torch.autograd.grad(loss, self._copies, self._weight))
        else:
            loss.backward(self._weight)
        return loss.detach()

    @torch.no_grad()
    def _cast(self) -> None:
        if self._copies:
            torch._foreach_copy_(self._copies, self._masters)


def _accumulate(totals: list[Tensor], grads: Sequence[Tensor]) -> None:
    for total, grad in zip(totals, grads, strict=True):
        total.add_(grad)


def _graphed(function: Callable[..., Tensor], *examples: Tensor) -> Callable[..., Tensor]:
    """Records the function's kernels, to launch them all at once from then on. It runs once beforehand, to compile."""
    held = [example.clone() for example in examples]
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function(*held)
    with torch.cuda.graph(graph, stream=stream):
        result = function(*held)

    def replay(*arguments: Tensor) -> Tensor:
        torch._foreach_copy_(held, list(arguments))
        graph.replay()
        return result.clone()

    return replay
