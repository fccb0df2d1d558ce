"""Algorithm 1: triplet selection."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..compute.tiles import Best, Distances
from .similarity import checked


@dataclass(frozen=True)
class Triplets:
    """Indices of sequences, most confident first."""

    anchor: Tensor
    positive: Tensor
    negative: Tensor
    confidence: Tensor

    def __len__(self) -> int:
        return len(self.anchor)


def select_triplets(
    embeddings: Tensor | ArrayLike,
    views: Tensor | ArrayLike,
    margin: float = 0.2,
    similar_view: float = 10,
    cross_view: float = 20,
    top: float = 1.0,
) -> Triplets:
    """The most confident fraction `top` of the valid triplets, without ever holding all of D.

    `embeddings` is [n, c] or [n, c, p]. `views` is [n], in degrees; a sequence whose view is NaN takes no part.
    """
    if not (0 < top <= 1 and margin >= 0 and 0 < similar_view <= cross_view):
        raise ValueError(
            "Expected 0 < top <= 1, margin >= 0 and 0 < similar_view <= cross_view, "
            f"but got {top=}, {margin=}, {similar_view=} and {cross_view=}."
        )
    return algorithm_1(Distances(*checked(embeddings, views)), margin, similar_view, cross_view, top)


def algorithm_1(distances: Distances, margin: float, similar_view: float, cross_view: float, top: float) -> Triplets:
    # Lines 4 and 5: the positive is the closest cross-view sample.
    positive = Best(distances)
    for anchors, candidates, d in distances.between(above=cross_view):
        positive.offer(anchors, candidates, -d)
    d_ap = -positive.score

    # Lines 3 and 6: the negative is the farthest similar-view sample within the margin.
    closest_similar, negative = Best(distances), Best(distances)
    for anchors, candidates, d in distances.between(below=similar_view):
        closest_similar.offer(anchors, candidates, -d)
        within_margin = d < d_ap[anchors, None] + margin
        negative.offer(anchors, candidates, torch.where(within_margin, d, -torch.inf))
    d_an = negative.score

    # Lines 7 to 9: valid if some similar-view sample is closer than the negative.
    valid = (d_ap.isfinite() & (-closest_similar.score < d_an)).nonzero()[:, 0]
    confidence, order = (1 - d_ap[valid]).sort(descending=True, stable=True)

    # Line 10.
    keep = share_of(len(valid), top)
    anchor = valid[order[:keep]]
    return Triplets(anchor, positive.index[anchor], negative.index[anchor], confidence[:keep])


def share_of(count: int, fraction: float) -> int:
    """ceil(fraction x count). Rounding first keeps 0.07 x 100 at 7."""
    return math.ceil(round(fraction * count, 9))
