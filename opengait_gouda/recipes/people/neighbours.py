"""Pairs that are more alike than chance allows, and clusters of them. Neither needs a dense matrix."""

from __future__ import annotations

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .statistics import chunks, class_means

PROBES, OTHERS = 1024, 16_384  # Rows whose similarities stand for all.
LOOK_ALIKES = 1.2  # They make strangers' right tail this much wider than their left, on real and generated people.
LEVELS = torch.arange(1.5, 10, 0.05)  # Those tried, in standard deviations.
MOST_PAIRS = 200  # For each row, on average. It keeps memory linear even when a model has collapsed.
TILE = 2048


def significant_level(a: Tensor, b: Tensor, false_share: float, origin: Tensor | None = None) -> float:
    """The lowest similarity of unit rows above which strangers explain only `false_share` of the pairs.

    This is Benjamini and Hochberg's rule, so it finds many pairs where people have many sequences, and few where they
    have few. Whitened strangers are as often opposed as alike, so the negative similarities give their deviation.
    Where `a` is `b`, rows of one `origin` are no evidence.
    """
    probes, others = slice(None, None, 1 + len(a) // PROBES), slice(None, None, 1 + len(b) // OTHERS)
    similarity = a[probes] @ b[others].T
    if origin is not None:
        similarity = similarity[origin[probes, None] != origin[others]]
    deviation = float(similarity[similarity < 0].square().mean().sqrt())
    if not deviation > 0:
        return math.inf
    high = similarity[similarity > deviation * LEVELS[0]].sort().values
    found = len(high) - torch.searchsorted(high, deviation * LEVELS)
    by_chance = similarity.numel() * torch.special.ndtr(-LEVELS.double() / LOOK_ALIKES)
    passing = (by_chance <= false_share * found) & (found <= MOST_PAIRS * similarity.numel() / len(b))
    return deviation * float(LEVELS[passing][0]) if passing.any() else math.inf


def similar_pairs(rows: Tensor, level: float) -> sparse.csr_matrix:
    """The symmetric matrix of the similarities above `level`, without its diagonal."""
    firsts, seconds, values = [], [], []
    for i in range(0, len(rows), TILE):
        for j in range(i, len(rows), TILE):
            tile = (rows[i : i + TILE] @ rows[j : j + TILE].T).numpy()
            first, second = np.divmod(np.flatnonzero(tile > level), tile.shape[1])
            above_diagonal = first + i < second + j
            first, second = first[above_diagonal], second[above_diagonal]
            firsts.append(first + i)
            seconds.append(second + j)
            values.append(tile[first, second])
    ends = np.concatenate(firsts), np.concatenate(seconds)
    upper = sparse.csr_matrix((np.concatenate(values), ends), shape=(len(rows), len(rows)))
    return upper + upper.T


def average_linkage(edges: sparse.csr_matrix, level: float, rows: Tensor | None = None) -> Tensor:
    """Each node's cluster, after merging clusters whose mean similarity is above `level`.

    A missing edge counts as 0. With `rows`, a similarity is their dot product, and the edges only say where to look.
    Clusters that are each other's best merge at once, which gives what merging one pair at a time would.
    """
    cluster = np.arange(edges.shape[0])
    while True:
        sizes = np.bincount(cluster)
        members = sparse.csr_matrix((np.ones(len(cluster)), (np.arange(len(cluster)), cluster)))
        between = sparse.triu(members.T @ edges @ members, k=1).tocoo()
        first, second = between.row.astype(np.int64), between.col.astype(np.int64)
        if rows is None:
            similarity = between.data / (sizes[first] * sizes[second])
        else:
            similarity = _dot_products(class_means(rows, torch.from_numpy(cluster))[0], first, second)
        strong = similarity > level
        if not strong.any():
            return torch.from_numpy(cluster)
        merged = _mutual_best(first[strong], second[strong], similarity[strong], len(sizes))
        cluster = np.unique(merged, return_inverse=True)[1][cluster]


def _dot_products(means: Tensor, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    products = [(means[first[some]] * means[second[some]]).sum(1) for some in chunks(len(first))]
    return torch.cat([torch.zeros(0), *products]).numpy()


def _mutual_best(first: np.ndarray, second: np.ndarray, similarity: np.ndarray, count: int) -> np.ndarray:
    """For each cluster, itself or the lower one that it merges with."""
    rank = np.empty(len(similarity), np.int64)
    rank[np.argsort(-similarity, kind="stable")] = np.arange(len(similarity))
    best_rank = np.full(count, len(rank))
    np.minimum.at(best_rank, first, rank)
    np.minimum.at(best_rank, second, rank)
    mutual = (best_rank[first] == rank) & (best_rank[second] == rank)
    merged = np.arange(count)
    merged[second[mutual]] = first[mutual]
    return merged
