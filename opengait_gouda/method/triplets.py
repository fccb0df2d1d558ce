"""Algorithm 1: triplet selection."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..compute.ranks import ProcessGroup
from .similarity import Best, Tile, checked, distances, tiles_by_view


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
    *,
    group: ProcessGroup | None = None,
) -> Triplets:
    """The most confident fraction `top` of the valid triplets, without ever holding all of D.

    `embeddings` is [n, c] or [n, c, p]. `views` is [n], in degrees; a sequence whose view is NaN takes no part.
    """
    if not (0 < top <= 1 and margin >= 0 and 0 < similar_view <= cross_view):
        raise ValueError(
            "Expected 0 < top <= 1, margin >= 0 and 0 < similar_view <= cross_view, "
            f"but got {top=}, {margin=}, {similar_view=} and {cross_view=}."
        )
    embeddings, views = checked(embeddings, views)
    group = group or ProcessGroup(device=embeddings.device)
    tiles = tiles_by_view(embeddings, views)

    # Lines 4 and 5: the positive is the closest cross-view sample.
    score, positive = closest_cross_view(tiles, len(views), cross_view, group)
    d_ap = -score

    # Lines 3 and 6: the negative is the farthest similar-view sample within the margin.
    closest_similar, farthest_within = Best(len(views), group), Best(len(views), group)
    for anchors, candidates, d in distances(tiles, group, below=similar_view):
        closest_similar.offer(anchors, candidates, -d)
        farthest_within.offer(anchors, candidates, torch.where(d < d_ap[anchors, None] + margin, d, -torch.inf))
    d_an, negative = farthest_within.result()

    # Lines 7 to 9: valid if some similar-view sample is closer than the negative.
    valid = (d_ap.isfinite() & (-closest_similar.result()[0] < d_an)).nonzero()[:, 0]
    confidence, order = (1 - d_ap[valid]).sort(descending=True, stable=True)

    # Line 10. Rounding keeps 0.07 x 100 at 7.
    keep = math.ceil(round(top * len(valid), 9))
    anchor = valid[order[:keep]]
    return Triplets(anchor, positive[anchor], negative[anchor], confidence[:keep])


def closest_cross_view(tiles: list[Tile], count: int, cross_view: float, group: ProcessGroup) -> tuple[Tensor, Tensor]:
    """For each sequence, minus the distance to its closest cross-view sample, and that sample."""
    closest = Best(count, group)
    blocks = distances(tiles, group, cross_view)
    for anchors, candidates, d in blocks:
        closest.offer(anchors, candidates, -d)
    return closest.result()
