"""Groups: sequences that almost certainly show one person in one look, over as many views as can be chained."""

from __future__ import annotations

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from ...engine.features import through
from .neighbours import average_linkage, significant_level, similar_pairs
from .statistics import chunks, covariance, whitener

# Gentle whitening comes first, since more would suppress the few directions in which a few people differ. But a weak
# model's embeddings then span so few directions that even a cosine of 1 would not beat chance.
SHRINKAGES = 0.3, 0.02
PER_VIEW = 2  # Neighbours in each view bin. More would join looks, and with them strangers in the same coat.
FALSE_PAIRS = 0.25  # Most of them then fall for not being mutual nearest neighbours.
LONE_EDGE = 0.5  # An edge in no triangle counts as half of one.
DENSITY = 0.05  # The least mean edge weight within a group. A chain of adjacent views has few edges.
SEARCH = 8e12  # Most multiplications in one search: under two minutes on one core.
CERTAIN = 1e6  # The weight of an edge that is beyond doubt.


def find_groups(parts: Tensor, bins: Tensor, origin: np.ndarray) -> Tensor:
    """A group for each row of view-centred parts [n, p, c]. Stretches of the same `origin` share theirs."""
    for shrinkage in SHRINKAGES:
        rows = _whitened(parts, shrinkage)
        level = significant_level(rows, rows, FALSE_PAIRS, torch.from_numpy(origin))
        if math.isfinite(level):
            break
    edges = _mutual_nearest(similar_pairs(rows, level), bins.numpy())
    # A wrong match seldom shares neighbours with both of its ends.
    joined = edges.sign()
    weights = edges.multiply(joined @ joined) + LONE_EDGE * edges
    if weights.nnz:
        weights /= weights.data.mean()
    return average_linkage(weights + CERTAIN * _consecutive(origin), DENSITY)


def _whitened(parts: Tensor, shrinkage: float) -> Tensor:
    """Unit rows. A large target keeps only each part's widest directions."""
    count, part_count, _ = parts.shape
    affordable = max(1, int(SEARCH / count**2 / part_count))
    matrices = whitener(covariance(parts), shrinkage)[..., -affordable:]
    rows = [F.normalize(through(parts[some], matrices), dim=2).flatten(1) for some in chunks(count)]
    return torch.cat(rows).div_(part_count**0.5)


def _mutual_nearest(pairs: sparse.csr_matrix, bins: np.ndarray) -> sparse.csr_matrix:
    """The pairs in which each is among the other's PER_VIEW nearest in its view bin."""
    entries = pairs.tocoo()
    contest = entries.row.astype(np.int64) * (bins.max() + 1) + bins[entries.col]
    order = np.lexsort((-entries.data, contest))
    rank = np.arange(len(order)) - np.searchsorted(contest[order], contest[order])
    near = order[rank < PER_VIEW]
    nearest = sparse.csr_matrix((entries.data[near], (entries.row[near], entries.col[near])), pairs.shape)
    return nearest.minimum(nearest.T)


def _consecutive(origin: np.ndarray) -> sparse.csr_matrix:
    first = np.flatnonzero(np.diff(origin) == 0)
    forward = sparse.csr_matrix((np.ones(len(first)), (first, first + 1)), shape=(len(origin), len(origin)))
    return forward + forward.T
