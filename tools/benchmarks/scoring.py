"""Rank-1 of a model on a target's test people, from whole sequences."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from opengait_gouda.compute.devices import best_device
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.clips import Clips
from opengait_gouda.data.masks import MAX_FRAMES
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine.embedding import embed_stretches
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.features import through
from opengait_gouda.engine.last_layer import find_last_layer
from opengait_gouda.engine.target import whole
from opengait_gouda.engine.weights import digest
from opengait_gouda.method.similarity import unit_parts, unit_rows

from .targets import Target, Walks

_INPUTS: dict[str, Tensor] = {}  # Checkpoints that differ only in their last layer share one pass over the test set.
KEPT_PASSES = 4


def rank1(model: nn.Module, target: Target, centred: bool = False) -> dict[str, float]:
    """Percent for each condition, as the mean over pairs of different views; with one view, within it.

    `centred` first subtracts each view's mean, which needs the test set's views.
    """
    test = target.test
    embeddings = unit_parts(_embed(model, test))
    views = np.unique(test.views)
    for view in views if centred else ():
        embeddings[test.views == view] -= embeddings[test.views == view].mean(0)
    rows = unit_rows(embeddings)
    pairs = [(a, b) for a in views for b in views if a != b or len(views) == 1]

    def cell(kinds: list[str], probe_view: float, gallery_view: float) -> float:
        probes = np.isin(test.kinds, kinds) & (test.views == probe_view)
        gallery = np.isin(test.kinds, target.gallery) & (test.views == gallery_view)
        nearest = (rows[probes] @ rows[gallery].T).argmax(1).numpy()
        return 100 * np.mean(test.subjects[gallery][nearest] == test.subjects[probes])

    return {name: float(np.mean([cell(kinds, *pair) for pair in pairs])) for name, kinds in target.probes.items()}


def _embed(model: nn.Module, test: Walks) -> Tensor:
    encoder = Encoder(model, ProcessGroup(device=best_device()), workers=0)
    example = test.frames[0]
    encoder.probe(example)
    layer = find_last_layer(encoder, example)
    with encoder.evaluating():
        signature = layer.read(encoder, encoder.collate([example]), 1).cpu().numpy()
    key = digest([signature.tobytes(), test.subjects.tobytes()])
    if key not in _INPUTS:
        if len(_INPUTS) == KEPT_PASSES:
            del _INPUTS[next(iter(_INPUTS))]
        stretches = whole(Sequences(test.frames), np.array([len(frames) for frames in test.frames]))
        _INPUTS[key] = embed_stretches(encoder, stretches, Clips(MAX_FRAMES), "Scoring", read=layer.read)
    _INPUTS[key] = _INPUTS.pop(key)  # It is now the last to go.
    with torch.no_grad():
        return (through(_INPUTS[key], layer.weight()) + layer.offset).mT
