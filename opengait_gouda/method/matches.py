"""The fast recipe's mining: pairs of sequences that probably show one person, across all views.

A pair must stand out from chance, so the search finds many where people have many sequences, and few where
they have few. Wrong pairs cost far more than missed ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..compute.ranks import ProcessGroup
from .angles import BIN, view_bins, view_gap
from .similarity import distances, dot, tiles_by_view, unit_rows, without_views
from .triplets import closest_cross_view

DIMENSIONS = 1536  # About the most that a search uses, over all parts.
SAMPLE = 20_000  # Rows that a covariance is estimated from.
BY_CHANCE = 0.002  # The share of pairs that chance may explain.
CAUTION = 1.25  # Look-alikes make the right tail heavier than chance, so a sure pair must clear it by this factor.
MOST_PAIRS = 100  # Candidates for each sequence and size of view gap, on average. This keeps memory linear.


@dataclass(frozen=True)
class Pairs:
    """Each pair once, most similar first."""

    anchor: Tensor
    positive: Tensor


def match_sequences(
    embeddings: Tensor,
    views: Tensor,
    cross_view: float,
    group: ProcessGroup,
    average: bool = True,
) -> Pairs:
    parts = _principal(without_views(embeddings, views))
    rows = unit_rows(_whiten(parts, shrinkage=0.02).permute(1, 2, 0))
    sure = _search(rows, views, 5, CAUTION, cross_view, group)
    if len(sure.anchor) < len(rows):
        mutual = _mutual_nearest(parts.permute(1, 2, 0), views, cross_view, group)
        # Unless a weak model is to blame, people have few sequences, and averaging would bring out look-alikes.
        if len(sure.anchor) <= 2 * len(mutual.anchor):
            return mutual
    if not average:
        return sure
    # The mean of a sequence's sure matches has seen the person from all sides, which is enough to recognise
    # them in a coat or with a bag.
    rows = F.normalize(_whiten(rows[None], shrinkage=3)[0], dim=1)
    return _search(_averaged(rows, sure), views, 10, 1, -1, group)


def _mutual_nearest(embeddings: Tensor, views: Tensor, cross_view: float, group: ProcessGroup) -> Pairs:
    """Sequences that are each other's positive in Algorithm 1."""
    score, nearest = (
        column.cpu() for column in closest_cross_view(tiles_by_view(embeddings, views), len(views), cross_view, group)
    )
    anchor = score.isfinite().nonzero()[:, 0]
    anchor = anchor[(nearest[nearest[anchor]] == anchor) & (anchor < nearest[anchor])]
    anchor = anchor[score[anchor].argsort(descending=True, stable=True)]
    return Pairs(anchor, nearest[anchor])


def _covariance(parts: Tensor) -> Tensor:
    sample = parts[:, :: 1 + parts.shape[1] // SAMPLE].contiguous()
    return sample.mT @ sample / sample.shape[1]


def _principal(parts: Tensor) -> Tensor:
    keep = min(max(DIMENSIONS // len(parts), 16), 256)
    return parts @ torch.linalg.eigh(_covariance(parts)).eigenvectors[..., -keep:]


def _whiten(parts: Tensor, shrinkage: float) -> Tensor:
    values, vectors = torch.linalg.eigh(_covariance(parts))
    return parts @ (vectors * (values.clamp(min=0) + shrinkage * values.mean(1, keepdim=True) + 1e-12).rsqrt()[:, None])


def _averaged(rows: Tensor, pairs: Pairs) -> Tensor:
    ends = torch.stack([torch.cat([pairs.anchor, pairs.positive]), torch.cat([pairs.positive, pairs.anchor])])
    graph = torch.sparse_coo_tensor(ends, torch.ones(ends.shape[1]), (len(rows),) * 2, check_invariants=False)
    rows = F.normalize(rows + graph @ rows, dim=1)
    return F.normalize(rows - rows.mean(0), dim=1)


def _thresholds(rows: Tensor, views: Tensor) -> Tensor:
    """For each size of view gap, the lowest similarity that chance seldom reaches.

    Whitened strangers are about as often opposed as alike, so the left tail counts the chance pairs in the right.
    """
    gaps, steps = 180 // BIN + 1, 250
    sampled = torch.arange(0, len(rows), 1 + len(rows) // 2048)
    counts = torch.zeros(gaps * 2 * steps, dtype=torch.long)
    for some in sampled.split(256):
        level = ((dot(rows[some], rows) + 1) * steps).int().clamp_(0, 2 * steps - 1)
        level[torch.arange(len(some)), some] = steps
        gap = (view_gap(views[some, None].float(), views.float()) / BIN).round().int()
        counts += (level + 2 * steps * gap).flatten().bincount(minlength=len(counts))
    counts = counts.view(gaps, 2, steps)
    opposed, alike = counts[:, 0].cumsum(1), counts[:, 1].flip(1).cumsum(1)
    passing = (opposed <= BY_CHANCE * alike) & (alike <= MOST_PAIRS * len(sampled))
    return 1 - (passing * torch.arange(1, steps + 1)).amax(1) / steps


def _search(rows: Tensor, views: Tensor, per_view: int, caution: float, above: float, group: ProcessGroup) -> Pairs:
    """Pairs over `above` degrees apart that beat chance, and are mutual `per_view`-nearest in their view bins."""
    limits = 1 - caution * group.collect(_thresholds(rows, views))[0]
    found = [(torch.zeros(0, dtype=torch.long), torch.zeros(0))]
    for anchors, candidates, block in distances(tiles_by_view(rows, views), group, above=above, mirrored=False):
        i, j = (block < float(limits.max())).nonzero().T
        a, b, d = anchors[i].cpu(), candidates[j].cpu(), block[i, j].cpu()
        once = (a < b) | bool(anchors[0] != candidates[0])
        keep = once & (d < limits[view_bins(view_gap(views[a], views[b]))])
        found.append(((a * len(rows) + b)[keep], d[keep]))
    keys, d = (torch.cat(column) for column in zip(*(piece for theirs in group.collect(found) for piece in theirs)))
    order = keys.argsort()  # So that the result does not depend on which rank found what.
    keys = keys[order[d[order].argsort(stable=True)]]
    pairs = torch.stack([keys // len(rows), keys % len(rows)], dim=1)

    # Closest first, so a pair's place among those of one sequence and one bin is its rank there.
    groups, by_group = (pairs * (360 // BIN) + view_bins(views)[pairs.flip(1)]).flatten().sort(stable=True)
    rank = torch.empty_like(groups)
    rank[by_group] = torch.arange(len(groups)) - torch.searchsorted(groups, groups)
    return Pairs(*pairs[(rank.view(-1, 2) < per_view).all(1)].T)
