"""Who is who: group, link, solve the last layer for the people found, and look again through it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...engine.features import Features, through
from ...engine.target import UNKNOWN, Target
from ...method.angles import view_bins
from .discriminant import Discriminant
from .groups import find_groups
from .looks import link_groups
from .statistics import chunks, class_means, covariance, renumbered, sampled, without_loners

ROUNDS = 3  # Of linking. Each costs a solve, and finds fewer new links than the last.
WIDTH = 2048  # Most dimensions that a search uses, over all parts.
IMAGINED = 2  # Average sequences added to each view bin, so that a nearly empty bin does not erase its members.


@dataclass(frozen=True)
class People:
    """For each stretch of the target."""

    person: Tensor  # From 0, or UNKNOWN for a stretch that matches no other.
    group: Tensor


def find_people(
    features: Features, target: Target, discriminant: Discriminant | None = None, group: Tensor | None = None
) -> People:
    """Without a discriminant there is one round. Held-out stretches are searched too.

    Groups are found once, unless they are given: a model that has learnt them would confirm their mistakes.
    """
    bins = renumbered(view_bins(target.stretches.views))
    parts, changes = _view_centred(features, features.weight(), bins)
    if group is None:
        group = find_groups(parts, bins, target.stretches.origin)
    person = _with_labels(link_groups(parts, group, changes), target.labels)
    for _ in range(ROUNDS - 1):
        if discriminant:
            del parts  # Two of them need not fit in memory.
            parts, changes = _view_centred(features, discriminant.solve(person), bins)
            person = _with_labels(link_groups(parts, group, changes), target.labels)
    return People(person, group)


def _view_centred(features: Features, weight: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
    """Unit parts [n, p, c] under these weights, less their view's mean, and what painting changes in them."""
    offset = features.offset()

    def embed(inputs: Tensor) -> Tensor:
        return F.normalize(through(inputs, weight) + offset, dim=2)

    part_count, _, channels = weight.shape
    kept = min(channels, max(1, WIDTH // part_count))
    basis = None
    if kept < channels:
        sample = embed(sampled(features.inputs))
        basis = torch.linalg.eigh(covariance(sample - sample.mean(0))).eigenvectors[..., -kept:]

    def narrowed(inputs: Tensor) -> Tensor:
        return embed(inputs) if basis is None else through(embed(inputs), basis)

    parts = torch.empty(len(features.inputs), part_count, kept)
    for some in chunks(len(parts)):
        parts[some] = narrowed(features.inputs[some])
    changes = narrowed(features.occluded) - parts[features.occluded_index]
    _remove_views(parts, bins)
    return parts, changes


def _remove_views(parts: Tensor, bins: Tensor) -> None:
    means, sizes = class_means(parts, bins)
    overall = parts.mean(0)
    means = torch.lerp(overall.expand_as(means), means, (sizes / (sizes + IMAGINED))[:, None, None])
    for some in chunks(len(parts)):
        parts[some] -= means[bins[some]]


def _with_labels(person: Tensor, labels: np.ndarray) -> Tensor:
    """Labelled people are who the user says. Whoever is left with one stretch is nobody."""
    given = torch.from_numpy(labels)
    return without_loners(torch.where(given == UNKNOWN, person, person.max() + 1 + given))
