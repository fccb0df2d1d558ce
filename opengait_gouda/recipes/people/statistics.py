"""Means, covariances and whitening, for each part of [n, p, c], a few thousand rows at a time."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor

ROWS = 4096  # Worked on at once, so that no copy of a large target is made.
TINY = 1e-12  # The variance of a part that never changes. Its inverse square still fits float32.
SAMPLE = 16_384  # Rows that estimate a covariance of a few hundred dimensions to within a few percent.


def chunks(count: int) -> list[slice]:
    return [slice(start, start + ROWS) for start in range(0, count, ROWS)]


def sampled(rows: Tensor) -> Tensor:
    return rows[:: 1 + len(rows) // SAMPLE]


def renumbered(labels: Tensor) -> Tensor:
    """From 0, without gaps, in the same order."""
    return labels.unique(return_inverse=True)[1]


def without_loners(labels: Tensor) -> Tensor:
    """Labels from 0 for the classes of two or more, and -1 for every other row."""
    _, classes, sizes = labels.unique(return_inverse=True, return_counts=True)
    kept = (sizes[classes] > 1) & (labels >= 0)
    result = torch.full_like(labels, -1)
    result[kept] = renumbered(labels[kept])
    return result


def class_means(rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean and size. Rows with a negative label are passed over."""
    sizes = labels[labels >= 0].bincount().float()
    sums = torch.zeros(len(sizes), *rows.shape[1:])
    for some in chunks(len(rows)):
        known = labels[some] >= 0
        sums.index_add_(0, labels[some][known], rows[some][known].float())
    return sums.div_(sizes.clamp(min=1).view(-1, *[1] * (rows.ndim - 1))), sizes


def scatter(pieces: Iterable[Tensor]) -> Tensor:
    """The sum of the outer products of rows [n, p, c], as [p, c, c]."""
    by_part = (piece.transpose(0, 1).contiguous() for piece in pieces)
    first = next(by_part)
    total = first.mT @ first
    for parts in by_part:
        total.baddbmm_(parts.mT, parts)
    return total


def covariance(rows: Tensor) -> Tensor:
    """Of rows whose mean is zero."""
    return scatter(sampled(rows).split(ROWS)) / max(1, len(sampled(rows)))


def mean_variance(covariances: Tensor) -> Tensor:
    """Over all directions. It is never zero."""
    return covariances.diagonal(dim1=-2, dim2=-1).mean(-1).clamp(min=TINY)


def shrunk(covariances: Tensor, shrinkage: float) -> Tensor:
    """With that share of the mean variance added in every direction, so that they can be inverted."""
    result = covariances.clone()
    result.diagonal(dim1=-2, dim2=-1).add_(shrinkage * mean_variance(covariances)[..., None])
    return result


def whitener(covariances: Tensor, shrinkage: float) -> Tensor:
    """Matrices that give every direction the same variance, with the widest direction last.

    `shrinkage` keeps directions of mere noise from being blown up.
    """
    variances, directions = torch.linalg.eigh(shrunk(covariances, shrinkage))
    return directions * variances.clamp(min=TINY).rsqrt()[..., None, :]
