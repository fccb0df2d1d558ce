"""Equation 1, the stopping criterion (SC), and the test for a collapsed model that it needs."""

from __future__ import annotations

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..compute.tiles import TILE, similarity_rows
from .angles import view_gap
from .similarity import checked


def stopping_criterion(
    embeddings: Tensor | ArrayLike, views: Tensor | ArrayLike, k: int = 5, similar_view: float = 10
) -> float:
    """Equation 1: how many of a sequence's k nearest neighbours have a similar view, on average.

    `embeddings` is [n, c] or [n, c, p]. `views` is [n], in degrees; a sequence whose view is NaN takes no part.
    """
    embeddings, views = checked(embeddings, views)
    known = views.isfinite()
    return float(similar_neighbours(embeddings[known], views[known], k, similar_view).mean())


def similar_neighbours(embeddings: Tensor, views: Tensor, k: int, similar_view: float) -> Tensor:
    """The inner sum of Equation 1, for each sequence."""
    if not 0 < k < len(views):
        raise ValueError(f"k must be at least 1 and less than the {len(views)} sequences, but is {k}.")
    counts = []
    for some, similarity in similarity_rows(embeddings, embeddings):
        similarity.diagonal(some.start).fill_(-torch.inf)
        neighbours = _nearest(similarity, k).cpu()
        counts.append((view_gap(views[some, None], views[neighbours]) < similar_view).sum(1))
    return torch.cat(counts).double()


def chance_criterion(views: Tensor, k: int, similar_view: float) -> float:
    """SC of a model whose neighbours have nothing to do with views."""
    count = len(views)
    similar = sum(int((view_gap(some[:, None], views) < similar_view).sum()) for some in views.split(TILE))
    return k * (similar - count) / (count * (count - 1))


def half_retrieval(first: Tensor, second: Tensor, views: Tensor, similar_view: float) -> float:
    """The share of similar-view rivals that a sequence's own second half beats as a match for its first.

    1 is perfect and 0.5 is chance. Rivals share the view, so a model cannot score by view alone.
    """
    shares = []
    for some, similarity in similarity_rows(first, second):
        own = similarity.diagonal(some.start)[:, None]
        wins = ((own - similarity).sign().cpu() + 1) / 2  # A tie counts as half.
        rivals = view_gap(views[some, None], views) < similar_view
        rivals.diagonal(some.start).fill_(False)
        shares.append((wins * rivals).sum(1) / rivals.sum(1))
    return float(torch.cat(shares).nanmean().nan_to_num(0.5))


def _nearest(similarity: Tensor, k: int) -> Tensor:
    """The k highest columns of each row. Ties go to the lower index, which topk does not promise."""
    kth = similarity.topk(k).values[:, -1:]
    closer, tied = similarity > kth, similarity == kth
    places_left = k - closer.sum(1, keepdim=True)
    chosen = closer | (tied & (tied.cumsum(1) <= places_left))
    return chosen.nonzero()[:, 1].view(-1, k)
