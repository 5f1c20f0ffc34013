"""Checksums of the batch and of the random generators, since losses alone cannot tell which of the two was lost.

Nothing here draws a random number, or imports a package that the program has not imported.
"""

import functools
import gc
import pickle
import random
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_SAMPLED_VALUES = 4096
_MAX_DEPTH = 8

_last_batch: Any = None


def watch_data_loaders() -> None:
    """Remembers the batch that any of PyTorch's loaders gave last."""
    iterator = getattr(sys.modules.get("torch.utils.data.dataloader"), "_BaseDataLoaderIter", None)
    if iterator is None or hasattr(iterator.__next__, "__wrapped__"):
        return
    load = iterator.__next__

    @functools.wraps(load)
    def load_and_remember(self: Any) -> Any:
        global _last_batch
        _last_batch = load(self)
        return _last_batch

    iterator.__next__ = load_and_remember


def of_last_batch() -> int | None:
    values = list(_values_in(_last_batch, _MAX_DEPTH))
    return zlib.crc32(repr(values).encode()) if values else None


def of_generators() -> dict[str, list[int]]:
    """The state of each generator, by a name for people. Those that the program made itself share one name."""
    states: dict[str, list[Any]] = {"Python's random": [random.getstate()]}
    if numpy_random := sys.modules.get("numpy.random"):
        states["NumPy's generator"] = [numpy_random.get_state(legacy=False)]
    if torch := sys.modules.get("torch"):
        states["PyTorch's generator"] = [bytes(torch.get_rng_state().tolist())]
        if torch.cuda.is_initialized():
            states["PyTorch's CUDA generator"] = [bytes(torch.cuda.get_rng_state().tolist())]
    states["a generator of the program's own"] = [read() for read in _own_generators()]
    return {name: [zlib.crc32(pickle.dumps(state)) for state in found] for name, found in states.items()}


def _values_in(node: Any, depth: int) -> Iterator[Any]:
    if isinstance(node, str | bytes | int | float):
        yield node
    elif isinstance(node, Mapping | list | tuple) and depth > 0:
        for item in node.values() if isinstance(node, Mapping) else node:
            yield from _values_in(item, depth - 1)
    elif _is_dense_array(node):
        flat = node.reshape(-1)
        yield flat[:: len(flat) // _SAMPLED_VALUES + 1].tolist()


def _is_dense_array(node: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch and isinstance(node, torch.Tensor):
        return node.layout == torch.strided and not node.is_nested
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(node, numpy.ndarray) and node.dtype.kind in "biuf"


@functools.cache
def _own_generators() -> list[Callable[[], Any]]:
    """A function that reads the state of each generator that exists at the first step."""
    readers: dict[type, Callable[[Any], Any]] = {random.Random: random.Random.getstate}
    shared = [random.seed.__self__]  # type: ignore[attr-defined]
    if numpy_random := sys.modules.get("numpy.random"):
        readers[numpy_random.Generator] = lambda generator: generator.bit_generator.state
        readers[numpy_random.RandomState] = lambda generator: generator.get_state(legacy=False)
        shared.append(numpy_random.mtrand._rand)
    if torch := sys.modules.get("torch"):
        readers[torch.Generator] = lambda generator: bytes(generator.get_state().tolist())
        shared += [torch.default_generator, *torch.cuda.default_generators]
    # The garbage collector does not list PyTorch's generators, so those are found only in the callers' variables.
    variables = [value for frame, _ in traceback.walk_stack(sys._getframe()) for value in frame.f_locals.values()]
    found = {id(item): item for item in (*gc.get_objects(), *variables) if type(item) in readers}
    return [functools.partial(readers[type(item)], item) for item in found.values() if item not in shared]
