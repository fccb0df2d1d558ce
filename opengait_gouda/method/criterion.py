"""Label-free measures of a checkpoint: Equation 1, and whether it still tells people apart."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..compute.ranks import ProcessGroup
from .angles import view_bins, view_gap
from .matches import Pairs
from .similarity import TILE, checked, dot, unit_rows, without_views


def stopping_criterion(
    embeddings: Tensor | ArrayLike, views: Tensor | ArrayLike, k: int = 5, similar_view: float = 10
) -> float:
    """Equation 1: how many of a sequence's k nearest neighbours have a similar view, on average.

    `embeddings` is [n, c] or [n, c, p]. `views` is [n], in degrees; a sequence whose view is NaN takes no part.
    """
    embeddings, views = checked(embeddings, views)
    known = views.isfinite()
    group = ProcessGroup(device=embeddings.device)
    return float(similar_neighbours(embeddings[known], views[known], k, similar_view, group).mean())


def similar_neighbours(embeddings: Tensor, views: Tensor, k: int, similar_view: float, group: ProcessGroup) -> Tensor:
    """The inner sum of Equation 1, for each sequence."""
    if not 0 < k < len(views):
        raise ValueError(f"k must be at least 1 and less than the {len(views)} sequences, but is {k}.")
    rows, views = unit_rows(embeddings).to(group.device), views.to(group.device)
    counts = torch.zeros(len(rows), dtype=torch.float64, device=group.device)
    for start in group.share(range(0, len(rows), TILE)):
        block = slice(start, start + TILE)
        similarity = dot(rows[block], rows)
        similarity.diagonal(start).fill_(-torch.inf)
        kth = similarity.topk(k).values[:, -1:]
        closer, tied = similarity > kth, similarity == kth
        neighbours = closer | (tied & (tied.cumsum(1) <= k - closer.sum(1, keepdim=True)))
        neighbour = neighbours.nonzero()[:, 1].view(-1, k)
        counts[block] = (view_gap(views[block, None], views[neighbour]) < similar_view).sum(1)
    return group.sum(counts).cpu()


def chance_criterion(views: Tensor, k: int, similar_view: float) -> float:
    """SC of a model whose neighbours have nothing to do with views."""
    similar = sum(int((view_gap(block[:, None], views) < similar_view).sum()) for block in views.split(TILE))
    return k * (similar - len(views)) / (len(views) * (len(views) - 1))


def half_retrieval(first: Tensor, second: Tensor, views: Tensor, similar_view: float, group: ProcessGroup) -> Tensor:
    """For each sequence, the share of similar-view rivals that its own second half beats as a match for its first.

    1 is perfect and 0.5 is chance. Rivals share the view, so a model cannot score by view alone.
    A tie counts as half, and a sequence with no rival gives NaN.
    """
    first, second, views = (
        unit_rows(first).to(group.device),
        unit_rows(second).to(group.device),
        views.to(group.device),
    )
    shares = torch.zeros(len(views), dtype=torch.float64, device=group.device)
    for start in group.share(range(0, len(views), TILE)):
        block = slice(start, start + TILE)
        similarity = dot(first[block], second)
        rivals = view_gap(views[block, None], views) < similar_view
        rivals.diagonal(start).fill_(False)
        wins = ((similarity.diagonal(start)[:, None] - similarity).sign() + 1) / 2
        shares[block] = (wins * rivals).sum(1) / rivals.sum(1)
    return group.sum(shares).cpu()


def match_recall(
    probes: Sequence[Tensor], gallery: Tensor, views: Tensor, matches: Pairs, group: ProcessGroup
) -> float:
    """Cross-view Rank-1, with matches for labels, over several embeddings of the probes.

    A sequence is sought in each other view bin where it has a match. A match, or a match's match, is a hit.
    """
    anchor, positive = torch.cat([matches.anchor, matches.positive]), torch.cat([matches.positive, matches.anchor])
    known: list[set[int]] = [{at} for at in range(len(views))]
    for one, other in zip(anchor.tolist(), positive.tolist()):
        known[one].add(other)
    bins, hits, tries = view_bins(views), 0, 0
    for number in group.share(bins.unique().tolist()):
        members = (bins == number).nonzero()[:, 0]
        rows = unit_rows(gallery[members]).to(group.device)
        for sought in anchor[(bins[positive] == number) & (bins[anchor] != number)].unique().split(TILE):
            for embeddings in probes:
                found = members[dot(unit_rows(embeddings[sought]).to(group.device), rows).argmax(1).cpu()]
                hits += sum(not known[a].isdisjoint(known[b]) for a, b in zip(sought.tolist(), found.tolist()))
                tries += len(sought)
    hits, tries = group.sum(torch.tensor([hits, tries])).tolist()
    return hits / tries if tries else 1.0


def variety(embeddings: Tensor, views: Tensor) -> float:
    """In how many directions sequences of one view differ: the effective rank of a part, on average.

    Training that destroys a model leaves it a few crude features. Those still match a sequence's two halves.
    """
    parts = without_views(embeddings, views).contiguous().double()
    spread = torch.linalg.eigvalsh(parts.mT @ parts).clamp(min=0)
    return float(torch.special.entr(spread / spread.sum(1, keepdim=True).clamp(min=1e-6)).sum(1).exp().mean())


def resemblances(embeddings: Tensor, views: Tensor) -> Tensor:
    """How alike each two sequences are, once the mean of each view is removed."""
    rows = without_views(embeddings, views).transpose(0, 1).flatten(1)
    return dot(rows, rows)[tuple(torch.triu_indices(len(rows), len(rows), 1))]
