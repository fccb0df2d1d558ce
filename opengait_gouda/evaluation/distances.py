"""OpenGait's two distances, a tile at a time, so that the embeddings are never copied whole."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..compute.devices import best_device
from ..errors import GoudaError
from ..method.similarity import unit_rows

METRICS = {"cos": "cosine", "euc": "Euclidean"}
TILE = 1024  # Sequences. Large enough for a matrix product to run at full speed, and 65 MB at GaitSet's size.


def distances(probes: Tensor, embeddings: Tensor, gallery: np.ndarray, metric: str = "cos") -> Tensor:
    """[probes, gallery], on the best device: the mean over parts of each part's distance.

    `gallery` picks rows of `embeddings`, which stay where they are.
    """
    refuse_unknown_metric(metric)
    device = best_device()
    prepare, between = (unit_rows, _cosine) if metric == "cos" else (_parts_first, _euclidean)
    prepared = prepare(probes.to(device))
    found = torch.empty(len(probes), len(gallery), device=device)
    for start in range(0, len(gallery), TILE):
        tile = slice(start, start + TILE)
        found[:, tile] = between(prepared, prepare(embeddings[gallery[tile]].to(device)))
    return found


def refuse_unknown_metric(metric: str) -> None:
    if metric not in list(METRICS):
        raise GoudaError(f'evaluator_cfg.metric is {" or ".join(METRICS)}, not "{metric}".')


def in_tiles(index: np.ndarray, size: int = TILE) -> list[np.ndarray]:
    return [index[start : start + size] for start in range(0, len(index), size)]


def _cosine(probes: Tensor, gallery: Tensor) -> Tensor:
    return 1 - probes @ gallery.T


def _parts_first(embeddings: Tensor) -> Tensor:
    """[n, c] or [n, c, p] to [p, n, c]."""
    return torch.atleast_3d(embeddings.float()).permute(2, 0, 1).contiguous()


def _euclidean(probes: Tensor, gallery: Tensor) -> Tensor:
    total = probes.new_zeros(probes.shape[1], gallery.shape[1])
    for probe_part, gallery_part in zip(probes, gallery):
        total += torch.cdist(probe_part, gallery_part)
    return total / len(probes)
