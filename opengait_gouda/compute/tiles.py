"""The distance matrix D a tile at a time, so that memory grows with the sequences and not with their square."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..files import MB
from ..method.angles import view_gap
from ..method.similarity import unit_rows

TILE = 768  # Sequences. A tile of D then fits a processor's last cache.
KEPT_BYTES = 1024 * MB  # Normalised rows beyond this are made again when needed, to avoid a second copy of them all.


@dataclass(frozen=True)
class Tile:
    """Sequences of neighbouring views, in the order of their indices."""

    index: Tensor
    views: Tensor
    lowest_view: float
    highest_view: float


class Distances:
    """D between the sequences of known view. They are sorted by view, so that most tiles need no mask."""

    def __init__(self, embeddings: Tensor, views: Tensor, device: torch.device | None = None) -> None:
        self.embeddings, self.views = embeddings, views
        self.device = device or embeddings.device
        self._tiles = _tiles_by_view(views)
        self._kept: dict[int, Tensor] = {}

    def __len__(self) -> int:
        return len(self.views)

    def between(self, above: float = -math.inf, below: float = math.inf) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """(anchors, candidates, their distances), over all pairs whose view gap is strictly within the bounds.

        Other pairs, and a sequence with itself, are infinitely far apart. D is symmetric, so half is computed.
        """
        for first, a in enumerate(self._tiles):
            rows = self._rows(first)
            for second, b in enumerate(self._tiles[first:], first):
                least, most = _gap_range(a, b)
                if most <= above or least >= below:
                    continue
                d = (rows @ self._rows(second).T).neg_().add_(1)
                if least <= above or most >= below:
                    angles, angle_of_row = a.views.to(self.device).unique(return_inverse=True)
                    gap = view_gap(angles[:, None], b.views.to(self.device))
                    d.masked_fill_(((gap <= above) | (gap >= below))[angle_of_row], torch.inf)
                anchors, candidates = a.index.to(self.device), b.index.to(self.device)
                if a is b:
                    yield anchors, candidates, d.fill_diagonal_(torch.inf)
                else:
                    yield anchors, candidates, d
                    yield candidates, anchors, d.T

    def _rows(self, tile: int) -> Tensor:
        if tile in self._kept:
            return self._kept[tile]
        rows = unit_rows(self.embeddings[self._tiles[tile].index].to(self.device))
        if (len(self._kept) + 1) * TILE * rows.shape[1] * rows.element_size() <= KEPT_BYTES:
            self._kept[tile] = rows
        return rows


class Best:
    """For each anchor, the candidate with the highest score so far; among equals, the lowest index."""

    def __init__(self, distances: Distances) -> None:
        count = len(distances)
        self.score = torch.full((count,), -torch.inf, device=distances.device)
        self.index = torch.full((count,), count, device=distances.device)

    def offer(self, anchors: Tensor, candidates: Tensor, scores: Tensor) -> None:
        score, column = scores.max(dim=1)
        index = candidates[column]
        old_score, old_index = self.score[anchors], self.index[anchors]
        better = (score > old_score) | ((score == old_score) & (index < old_index))
        self.score[anchors] = torch.where(better, score, old_score)
        self.index[anchors] = torch.where(better, index, old_index)


def similarity_rows(probes: Tensor, gallery: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """(some probes, their 1 - D to the whole gallery), for sets that fit in memory twice."""
    rows = unit_rows(gallery)
    for start in range(0, len(probes), TILE):
        some = slice(start, start + TILE)
        yield some, unit_rows(probes[some]) @ rows.T


def _tiles_by_view(views: Tensor) -> list[Tile]:
    known = int(views.isfinite().sum())
    order = views.argsort(stable=True)[:known]
    sizes: list[int] = []
    for count in views[order].unique_consecutive(return_counts=True)[1].tolist():
        if sizes and sizes[-1] + count <= TILE:
            sizes[-1] += count
        else:  # A tile ends where a view does. One view's many sequences are cut evenly.
            pieces = math.ceil(count / TILE)
            sizes += [(count + piece) // pieces for piece in range(pieces)]
    indices = [index.sort().values for index in order.split(sizes)]
    return [Tile(index, views[index], float(views[index].min()), float(views[index].max())) for index in indices]


def _gap_range(a: Tile, b: Tile) -> tuple[float, float]:
    """Bounds on the view gaps between two tiles, of which `b` does not come first."""
    near = max(b.lowest_view - a.highest_view, 0.0)
    far = b.highest_view - a.lowest_view
    gaps = view_gap(near, 0.0), view_gap(far, 0.0)
    return min(gaps), 180.0 if near <= 180 <= far else max(gaps)
