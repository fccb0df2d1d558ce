"""Cosine distance between embeddings, a tile at a time, so that memory grows linearly."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..compute.ranks import ProcessGroup
from .angles import view_bins, view_gap

TILE = 768


def unit_parts(embeddings: Tensor) -> Tensor:
    """[n, c] or [n, c, p] to float32 [n, c, p] with every part of length one."""
    return F.normalize(embeddings.float().reshape(*embeddings.shape[:2], *embeddings.shape[2:] or (1,)), dim=1)


def unit_rows(embeddings: Tensor) -> Tensor:
    """Rows whose dot product is the mean over parts of the per-part cosine: OpenGait's `cos` metric."""
    parts = unit_parts(embeddings)
    return parts.flatten(1) * parts.shape[2] ** -0.5


def without_views(embeddings: Tensor, views: Tensor) -> Tensor:
    """Unit parts as [p, n, c], less the mean of each sequence's view bin."""
    parts, bins = unit_parts(embeddings), view_bins(views)
    for number in bins.unique():
        inside = bins == number
        parts[inside] -= parts[inside].mean(0)
    return parts.permute(2, 0, 1)


def dot(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T for matrices that need no gradient."""
    if a.is_cpu and a.numel() * len(b) > 2**24 and torch.backends.mkldnn.is_available():
        # oneDNN's product, as torch.compile calls it. The default BLAS runs at half speed on AMD processors.
        return torch.ops.mkldnn._linear_pointwise(a.contiguous(), b.contiguous(), None, "none", [], "")
    return a @ b.T


def checked(embeddings: Any, views: Any) -> tuple[Tensor, Tensor]:
    """Embeddings and views as tensors; views in [0, 360), and NaN where unknown."""
    embeddings = torch.as_tensor(embeddings).detach()
    views = torch.as_tensor(views, dtype=torch.float64).cpu()
    if embeddings.ndim not in (2, 3) or views.shape != embeddings.shape[:1]:
        raise ValueError(
            "Expected embeddings [n, c] or [n, c, p] and views [n], "
            f"but got {list(embeddings.shape)} and {list(views.shape)}."
        )
    broken = ~embeddings.flatten(1).sum(1, dtype=torch.float32).isfinite()
    if broken.any():
        raise ValueError(f"Embeddings are not finite in rows {broken.nonzero()[:10, 0].tolist()}.")
    return embeddings, views % 360


@dataclass(frozen=True)
class Tile:
    """Sequences of neighbouring views, in the order of their indices."""

    index: Tensor
    rows: Tensor
    views: Tensor
    low: float
    high: float


def tiles_by_view(embeddings: Tensor, views: Tensor) -> list[Tile]:
    """Cut the sequences of known view into tiles, so that most pairs of tiles need no mask."""
    order = views.argsort(stable=True)[: int(views.isfinite().sum())]
    sizes: list[int] = []
    for count in views[order].unique_consecutive(return_counts=True)[1].tolist():
        if sizes and sizes[-1] + count <= TILE:
            sizes[-1] += count
        else:  # A tile ends where a view does. One view's many sequences are cut evenly.
            pieces = math.ceil(count / TILE)
            sizes += [(count + piece) // pieces for piece in range(pieces)]
    groups = [group.sort().values for group in order.split(sizes)]
    return [
        Tile(
            group,
            unit_rows(embeddings[group]),
            views[group],
            float(views[group].min()),
            float(views[group].max()),
        )
        for group in groups
    ]


def distances(
    tiles: list[Tile], group: ProcessGroup, above: float = -1.0, below: float = 361.0, mirrored: bool = True
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """This rank's share of D, as (anchors, candidates, block). Each pair of tiles is multiplied once,
    and comes a second time, transposed, if `mirrored`.

    It is infinite on the diagonal and wherever the view gap is not strictly between `above` and `below`.
    """
    pairs = [(a, b) for at, a in enumerate(tiles) for b in tiles[at:]]
    for a, b in group.share(pairs):
        least, most = _gap_range(a, b)
        if most <= above or least >= below:
            continue
        block = dot(a.rows.to(group.device), b.rows.to(group.device)).float().neg_().add_(1)
        if least <= above or most >= below:
            angles, at = a.views.to(group.device).unique(return_inverse=True)
            gap = view_gap(angles[:, None], b.views.to(group.device))
            block.masked_fill_(((gap <= above) | (gap >= below))[at], torch.inf)
        rows, columns = a.index.to(group.device), b.index.to(group.device)
        yield rows, columns, block.fill_diagonal_(torch.inf) if a is b else block
        if mirrored and a is not b:
            yield columns, rows, block.T


def _gap_range(a: Tile, b: Tile) -> tuple[float, float]:
    """Bounds on the view gaps between two tiles, of which `b` does not come first."""
    near, far = max(b.low - a.high, 0.0), b.high - a.low
    ends = view_gap(near, 0.0), view_gap(far, 0.0)
    return min(ends), 180.0 if near <= 180 <= far else max(ends)


class Best:
    """For each anchor, the candidate with the highest score so far; among equals, the lowest index."""

    def __init__(self, count: int, group: ProcessGroup) -> None:
        self.group = group
        self.score = torch.full((count,), -torch.inf, device=group.device)
        self.index = torch.full((count,), count, device=group.device)

    def offer(self, anchors: Tensor, candidates: Tensor, scores: Tensor) -> None:
        score, column = scores.max(dim=1)
        index, old_score, old_index = candidates[column], self.score[anchors], self.index[anchors]
        better = (score > old_score) | ((score == old_score) & (index < old_index))
        self.score[anchors] = torch.where(better, score, old_score)
        self.index[anchors] = torch.where(better, index, old_index)

    def result(self) -> tuple[Tensor, Tensor]:
        """Scores and indices over all ranks. The score is minus infinity where there was no candidate."""
        score = self.group.max(self.score.clone())
        index = torch.where(self.score == score, self.index, len(score))
        return score, -self.group.max(-index)
