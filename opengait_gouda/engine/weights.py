"""A module's weights and modes: copying them, and putting them back."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


def copy_weights(module: nn.Module) -> Weights:
    """On the CPU and in the plain layout, as a checkpoint holds them."""
    plain = torch.contiguous_format
    return {name: value.to("cpu", memory_format=plain, copy=True) for name, value in module.state_dict().items()}


def checksum(weights: Weights) -> str:
    return digest(value.cpu().double().numpy().tobytes() for value in weights.values())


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
