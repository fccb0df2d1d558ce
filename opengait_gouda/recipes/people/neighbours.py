"""Pairs that are more alike than chance allows, and clusters of them. Neither needs a dense matrix."""

from __future__ import annotations

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .statistics import chunks, class_means

PROBES = 512  # Rows whose similarities to the others show what chance gives.
OTHERS = 4096
MOST_PAIRS = 200  # For each row, on average. It keeps memory linear even when a model has collapsed.
TILE = 2048


def chance_level(a: Tensor, b: Tensor, candidates: int, margin: float) -> float:
    """A similarity of unit rows that the best of so many strangers seldom reaches.

    Whitened strangers are as often opposed as alike, so the negative similarities give their standard deviation.
    The largest of n normal values is about sqrt(2 ln n) of those; `margin` adds some more.
    """
    similarity = a[:: 1 + len(a) // PROBES] @ b[:: 1 + len(b) // OTHERS].T
    deviation = float(similarity[similarity < 0].square().mean().sqrt().nan_to_num(1))
    level = deviation * (math.sqrt(2 * math.log(max(candidates, 2))) + margin)
    allowed = similarity.numel() * MOST_PAIRS // len(b)
    if allowed < similarity.numel():
        level = max(level, float(similarity.flatten().topk(allowed + 1, sorted=False).values.min()))
    return level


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
