"""A config's model outside OpenGait's main.py: for checking a config, embedding and matching."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..compute.ranks import ProcessGroup
from ..engine.encoder import Encoder
from ..models.bundled import GAIT_NETWORKS
from .checkout import find_checkout, import_opengait
from .checkpoints import load_strictly
from .network import bare_network, inference_forward, renamed
from .run_config import RunConfig


def open_model(
    run_config: RunConfig, group: ProcessGroup, opengait: Path | None = None, precision: str = "float32"
) -> Encoder:
    """The source model in evaluation mode, on the group's device. The bundled ones need no OpenGait."""
    weights = run_config.source_weights
    if run_config.bundled:
        model = GAIT_NETWORKS[run_config.model]()
        encoder = Encoder(model.eval().to(group.device), group, precision=precision, workers=run_config.workers)
    else:
        import_opengait(checkout := find_checkout(opengait))
        with inside(checkout):
            model = bare_network(
                run_config.model_class, run_config.model_cfg, run_config.source_dataset, run_config.written
            )
        encoder = run_config.encoder(model.eval().to(group.device), group, precision)
    load_strictly(model, weights, run_config.source_path)
    if run_config.inputs is None or run_config.inputs.plain:  # Other inputs have no shape until they are read.
        size = run_config.read([])
        encoder.probe(np.zeros((1, size.height, size.width), np.uint8))
    return encoder


def as_module(encoder: Encoder) -> nn.Module:
    """The model, now called with its input tensors alone. Its weights keep their names."""
    model = encoder.module
    encoder.lay_out(channels_last=False)
    if type(model) in GAIT_NETWORKS.values():
        return model
    kind: Any = type(model)

    class Embedding(kind):
        def forward(self, *inputs: Tensor) -> Tensor:
            return inference_forward(self, partial(kind.forward, self))(*inputs)

    model.__class__ = renamed(Embedding, kind)
    return model


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    """Relative paths in OpenGait's configs start at its checkout."""
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)
