"""A module's weights and modes: copying them, and putting them back."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from ..files import MB

Weights = dict[str, Tensor]

# More than a convolution's weights. A classifier of 20,000 people, which never changes here, is 1.3 GB.
LARGE = 64 * MB
_large_copies: WeakValueDictionary[str, Tensor] = WeakValueDictionary()


def copy_weights(module: nn.Module) -> Weights:
    """On the CPU and in the plain layout, as a checkpoint holds them. Copies share large tensors, so only read them."""
    return {name: _copy(name, value) for name, value in module.state_dict().items()}


def _copy(name: str, value: Tensor) -> Tensor:
    earlier = _large_copies.get(name)
    if earlier is not None and earlier.dtype == value.dtype and torch.equal(earlier, value.cpu()):
        return earlier
    copy = value.to("cpu", memory_format=torch.contiguous_format, copy=True)
    if copy.nbytes >= LARGE:
        _large_copies[name] = copy
    return copy


def idle_weights(module: nn.Module, embed: Callable[[], Tensor]) -> dict[str, nn.Parameter]:
    """The large parameters that get no gradient from an embedding, such as a classifier's."""
    large = {name: weight for name, weight in module.named_parameters() if weight.nbytes >= LARGE}
    free = {name: weight for name, weight in large.items() if weight.requires_grad}
    if not free:
        return large
    with modes_kept(module), torch.enable_grad():
        module.eval()
        gradients = dict(zip(free, torch.autograd.grad(embed().sum(), list(free.values()), allow_unused=True)))
    return {name: weight for name, weight in large.items() if gradients.get(name) is None}


def checksum(weights: Weights) -> str:
    pieces = (piece for value in weights.values() for piece in value.flatten().split(MB))
    return digest(piece.cpu().double().numpy().tobytes() for piece in pieces)


def digest(pieces: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for piece in pieces:
        hashed.update(piece)
    return hashed.hexdigest()[:16]


@contextmanager
def modes_kept(module: nn.Module) -> Iterator[None]:
    """Each submodule gets its own mode back. A plain train() would thaw frozen BatchNorm."""
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training


def set_training(module: nn.Module, freeze_batch_norm: bool) -> None:
    for layer in module.modules():
        is_batch_norm = hasattr(layer, "running_mean")
        layer.training = not (freeze_batch_norm and is_batch_norm)
