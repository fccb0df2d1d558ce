"""The fast recipe's mining: pairs of sequences that probably show one person, across all views.

Views are subtracted before searching, and the metric is learnt from the matches as they are found.
A pair must also stand out from chance, so the search adapts to how many sequences each person has.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .similarity import TILE, distances, dot, tiles_by_view, unit_parts, unit_rows
from .team import Team

K = dict(fdr=0.02, fdr2=0.02, k1=3, k2=10, rounds=2, smooth=1, glob=3.0, shrink=0.02)
BIN = 18  # Degrees.
DIMENSIONS = 1536  # About the most that a search uses, over all parts.
MOST_PAIRS = 300  # Candidates for each sequence, on average. This keeps memory linear.
SAMPLE = 20_000  # Rows that a covariance is estimated from.


@dataclass(frozen=True)
class Pairs:
    """Each pair once, most confident first."""

    anchor: Tensor
    positive: Tensor
    confidence: Tensor


def match_sequences(embeddings: Tensor, views: Tensor, team: Team) -> Pairs:
    bins = (views / BIN).round().long() % (360 // BIN)
    parts = _principal(_without_views(embeddings, views, bins))
    rows = _whitened(parts, parts)
    for _ in range(K["rounds"]):
        sure = _search(rows, views, bins, K["k1"], K["fdr"], team)
        if len(sure.anchor) > 4 * parts.shape[2]:
            every = slice(None, None, 1 + len(sure.anchor) // SAMPLE)
            rows = _whitened(parts, parts[:, sure.anchor[every]] - parts[:, sure.positive[every]])
    sure = _search(rows, views, bins, K["k1"], K["fdr"], team)
    if K["glob"]:
        rows = F.normalize(_whiten(rows[None], rows[None], K["glob"])[0], dim=1)
    if K["smooth"]:
        rows = _averaged(rows, sure)
    return _search(rows, views, bins, K["k2"], K["fdr2"], team)


def _without_views(embeddings: Tensor, views: Tensor, bins: Tensor) -> Tensor:
    """[p, n, c], less the mean of each sequence's view bin."""
    parts = unit_parts(embeddings)
    for number in bins.unique():
        inside = bins == number
        parts[inside] -= parts[inside].mean(0)
    return parts.permute(2, 0, 1)


def _principal(parts: Tensor) -> Tensor:
    keep = min(max(DIMENSIONS // len(parts), 16), 256)
    return parts @ torch.linalg.eigh(_covariance(parts)).eigenvectors[..., -keep:]


def _covariance(parts: Tensor) -> Tensor:
    sample = parts[:, :: 1 + parts.shape[1] // SAMPLE]
    return sample.mT @ sample / sample.shape[1]


def _whiten(parts: Tensor, noise: Tensor, shrinkage: float) -> Tensor:
    values, vectors = torch.linalg.eigh(_covariance(noise))
    return parts @ (vectors * (values.clamp(min=0) + shrinkage * values.mean(1, keepdim=True) + 1e-12).rsqrt()[:, None])


def _whitened(parts: Tensor, noise: Tensor) -> Tensor:
    return unit_rows(_whiten(parts, noise, K["shrink"]).permute(1, 2, 0))


def _averaged(rows: Tensor, pairs: Pairs) -> Tensor:
    ends = torch.stack([torch.cat([pairs.anchor, pairs.positive]), torch.cat([pairs.positive, pairs.anchor])])
    graph = torch.sparse_coo_tensor(ends, torch.ones(ends.shape[1]), (len(rows),) * 2, check_invariants=False)
    rows = F.normalize(rows + graph @ rows, dim=1)
    return F.normalize(rows - rows.mean(0), dim=1)


def _threshold(rows: Tensor, false_share: float) -> float:
    """The lowest similarity above which chance explains at most `false_share` of the pairs.

    Whitened strangers are about as often opposed as alike, so the negative tail counts the chance pairs.
    """
    sampled = torch.arange(0, len(rows), 1 + len(rows) // 2048)
    counts = torch.zeros(1000)
    for some in sampled.split(TILE // 4):
        similarity = dot(rows[some], rows)
        similarity[torch.arange(len(some)), some] = 0
        counts += torch.histc(similarity.clamp_(-1, 1), len(counts), -1, 1)
    opposed, alike = counts[:500].cumsum(0), counts[500:].flip(0).cumsum(0)
    passing = ((opposed <= false_share * alike) & (alike <= MOST_PAIRS * len(sampled))).nonzero()
    return 1 - (int(passing.max()) + 1) / 500 if len(passing) else 2.0


def _search(rows: Tensor, views: Tensor, bins: Tensor, per_view: int, false_share: float, team: Team) -> Pairs:
    """Pairs above chance whose ends are among each other's `per_view` nearest in their view bins."""
    limit = 1 - team.collect(_threshold(rows, false_share))[0]
    found = [(torch.zeros(0, dtype=torch.long), torch.zeros(0))]
    for anchors, candidates, d in distances(tiles_by_view(rows, views), team, mirrored=False):
        i, j = (d < limit).nonzero().T
        once = (i < j) | (anchors[0] != candidates[0])
        found.append(((anchors[i] * len(rows) + candidates[j])[once].cpu(), d[i, j][once].cpu()))
    keys, d = (torch.cat(column) for column in zip(*(piece for theirs in team.collect(found) for piece in theirs)))
    order = keys.argsort()
    order = order[d[order].argsort(stable=True)]
    a, b, d = keys[order] // len(rows), keys[order] % len(rows), d[order]

    # Closest first, so a pair's place within its (sequence, other's bin) group is its rank there.
    groups, by_group = (torch.stack([a, b], 1) * (360 // BIN) + bins[torch.stack([b, a], 1)]).flatten().sort(stable=True)
    rank = torch.empty_like(groups)
    rank[by_group] = torch.arange(len(groups)) - torch.searchsorted(groups, groups)
    mutual = (rank.view(-1, 2) < per_view).all(1)
    return Pairs(a[mutual], b[mutual], 1 - d[mutual])
