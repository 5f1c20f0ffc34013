"""CUDA graphs, which take the host's time out of a pass."""

from collections.abc import Callable

import torch
from torch import Tensor


def graphed(function: Callable[..., Tensor], *examples: Tensor) -> Callable[..., Tensor]:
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
