"""How much memory a pass through a model takes, and how a batch that does not fit is split."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from ..files import MB

# A step peaks at over twice this. With weights, cached frames and torch itself, a run then stays under 8 GB.
CPU_BUDGET = 1536 * MB
HOST_SHARE = 0.25  # Of a small machine's memory, for all of its ranks together.
GPU_SHARE = 0.5  # Of what is free. The rest is for gradients, cuDNN's workspace and fragmentation.


def activation_budget(device: torch.device) -> int:
    """The bytes that the feature maps of one pass may take.

    On a CPU it does not depend on what is free now, so that a resumed run splits its batches as before.
    """
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(GPU_SHARE * (torch.cuda.mem_get_info(device)[0] + cached))
    with suppress(AttributeError, ValueError):  # Windows cannot say.
        installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return min(CPU_BUDGET, int(HOST_SHARE * installed / int(os.environ.get("LOCAL_WORLD_SIZE", "1"))))
    return CPU_BUDGET


class PeakBytes(TorchFunctionMode):
    """The most bytes that the results of torch's functions held at once."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.peak = 0
        self._weights = _weight_addresses(module)
        self._results: list[tuple[weakref.ref[Tensor], int, int]] = []

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and (address := _address(result)) not in self._weights:
            self._results = [entry for entry in self._results if entry[0]() is not None]
            self._results.append((weakref.ref(result), address, _size(result)))
            by_address = {address: size for _, address, size in self._results}  # Views share their memory.
            self.peak = max(self.peak, sum(by_address.values()))
        return result


@contextmanager
def saved_for_backward(module: nn.Module) -> Iterator[dict[int, int]]:
    """The sizes of what autograd keeps meanwhile, by address, weights aside."""
    sizes: dict[int, int] = {}
    weights = _weight_addresses(module)

    def keep(tensor: Tensor) -> Tensor:
        if _address(tensor) not in weights:
            sizes[_address(tensor)] = _size(tensor)
        return tensor.detach()

    hooks = torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor)
    with hooks, _Innermost(hooks):
        yield sizes


class _Innermost(TorchFunctionMode):
    """Only the innermost hooks are called. So a model's own `checkpoint` would hide what its backward pass holds."""

    def __init__(self, hooks: torch.autograd.graph.saved_tensors_hooks) -> None:
        super().__init__()
        self.hooks = hooks

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with self.hooks:
            return func(*args, **kwargs or {})


def count_pieces(count: int, size: float, budget: int) -> int:
    """Into how many pieces `count` things of `size` bytes each must be split. One is never split."""
    return math.ceil(count / max(1, budget // max(1, size)))


def in_pieces(embed: Callable[..., Tensor], inputs: tuple[Tensor, ...], pieces: int, module: nn.Module) -> Tensor:
    """Embeddings with the whole batch's gradient, under any loss, for the memory of one piece.

    Only the embeddings of a piece are kept. The backward pass computes its feature maps again, with the same dropout,
    once the loss has given those embeddings their gradient, and adds up the pieces' gradients.
    """
    *earlier, last = zip(*(tensor.tensor_split(pieces) for tensor in inputs))

    def contexts() -> tuple[Any, Any]:
        return nullcontext(), _statistics_kept(module)

    embeddings = [checkpoint(embed, *piece, use_reentrant=False, context_fn=contexts) for piece in earlier]
    return torch.cat([*embeddings, embed(*last)])  # The backward pass begins with this one, so it can stay.


def learning_norms(module: nn.Module) -> list[nn.Module]:
    """The BatchNorm layers that normalise by the batch."""
    return [layer for layer in module.modules() if layer.training and hasattr(layer, "running_mean")]


@contextmanager
def _statistics_kept(module: nn.Module) -> Iterator[None]:
    """BatchNorm has counted this piece already."""
    before = [(buffer, buffer.clone()) for layer in learning_norms(module) for buffer in layer.buffers()]
    try:
        yield
    finally:
        for buffer, value in before:
            buffer.data.copy_(value)


def _weight_addresses(module: nn.Module) -> set[int]:
    return {_address(tensor) for tensor in (*module.parameters(), *module.buffers())}


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)


def _size(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() if tensor.layout == torch.strided else 0
