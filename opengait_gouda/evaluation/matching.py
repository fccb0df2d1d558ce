"""Ranking enrolled people for each probe, and the similarity below which the answer is nobody."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .distances import distances, in_tiles
from .verdict import ENOUGH_PEOPLE

# A person of the target is taken for an enrolled one when they are twice as near to them as the nearest tenth of the
# target is. On CASIA-B's training subjects, a ratio of 0.6 began to take strangers for enrolled people too.
SAME_PERSON_RATIO, NEAREST_SHARE = 0.5, 0.1


@dataclass(frozen=True)
class Gallery:
    embeddings: Tensor
    subjects: Sequence[str]  # Whose each walk is.

    @cached_property
    def people(self) -> np.ndarray:
        return np.unique(np.array(self.subjects))

    @cached_property
    def owners(self) -> Tensor:
        """For each walk, an index into `people`."""
        return torch.from_numpy(np.searchsorted(self.people, np.array(self.subjects)))

    def similarities(self, probes: Tensor) -> Tensor:
        """[probes, people]: a person is as similar as the most similar of their walks."""
        apart = distances(probes, self.embeddings, np.arange(len(self.embeddings)))
        nearest = apart.new_full((len(probes), len(self.people)), torch.inf)
        nearest.scatter_reduce_(1, self.owners.to(apart.device).expand_as(apart), apart, "amin")
        return nearest.neg_().add_(1).cpu()

    def nearest_walk(self, probe: Tensor, person: int) -> int:
        own = np.flatnonzero(self.owners == person)
        return int(own[int(distances(probe[None], self.embeddings, own).argmin())])


@dataclass(frozen=True)
class Cohort:
    """Walks past the same cameras, which stand in for the strangers that the probes may be."""

    embeddings: Tensor
    owners: Tensor  # Walks that share a number are of one person, as far as is known.
    subjects: Sequence[str]  # Empty text for an unlabelled track.


@dataclass(frozen=True)
class Threshold:
    similarity: float  # A match must exceed it.
    rate: float | None = None  # The share of strangers' probes that is expected to pass.
    basis: str = ""

    def describe(self) -> str:
        if self.rate is None:
            return f"The threshold is {self.similarity:.3f}, as given."
        return f"The threshold is {self.similarity:.3f}, set on {self.basis} so that {self.rate:.1%} of strangers pass."


@dataclass(frozen=True)
class Ranking:
    people: Tensor  # [probes, top], indices into the gallery's people.
    similarities: Tensor


def rank_people(probes: Tensor, gallery: Gallery, top: int) -> Ranking:
    top = min(top, len(gallery.people))
    best = [gallery.similarities(probes[tile]).topk(top) for tile in in_tiles(np.arange(len(probes)))]
    people = torch.cat([each.indices for each in best])
    similarities = torch.cat([each.values for each in best])
    # topk leaves ties in any order.
    order = torch.from_numpy(np.lexsort((people.numpy(), -similarities.numpy())))
    return Ranking(people.gather(1, order), similarities.gather(1, order))


def threshold_from_cohort(cohort: Cohort, gallery: Gallery, rate: float, basis: str) -> Threshold | None:
    """Look the cohort up in this very gallery, so that the threshold rises with the gallery's size."""
    similarities = gallery.similarities(cohort.embeddings)
    same_name = torch.from_numpy(np.array(cohort.subjects)[:, None] == gallery.people)
    similarities.masked_fill_(same_name | _enrolled(similarities, cohort.owners), -torch.inf)
    return _for_rate(similarities.amax(1), rate, basis)


def threshold_from_gallery(gallery: Gallery, rate: float, most_walks: int) -> Threshold | None:
    """With its own person taken out, an enrolled walk is a stranger. A few people say too little of strangers."""
    if len(gallery.people) < ENOUGH_PEOPLE:
        return None
    sample = np.random.default_rng(0).permutation(len(gallery.embeddings))[:most_walks]
    similarities = gallery.similarities(gallery.embeddings[sample])
    similarities.scatter_(1, gallery.owners[sample, None], -torch.inf)
    return _for_rate(similarities.amax(1), rate, "the gallery")


def _enrolled(similarities: Tensor, owners: Tensor) -> Tensor:
    """[walks, people]: where the walk's owner seems to be that enrolled person, and so is no stranger to them."""
    _, owners, walks = owners.unique(return_inverse=True, return_counts=True)
    totals = similarities.new_zeros(len(walks), similarities.shape[1]).index_add_(0, owners, similarities)
    apart = 1 - totals / walks[:, None]
    # The nearest may be the person themselves, so the yardstick is the runner-up at least.
    place = min(len(walks), max(2, math.ceil(NEAREST_SHARE * len(walks))))
    stands_out = apart < SAME_PERSON_RATIO * apart.topk(place, dim=0, largest=False).values[-1]
    # One walk that stands out is just what a false match looks like.
    return (stands_out & (walks[:, None] > 1))[owners]


def _for_rate(strangers: Tensor, rate: float, basis: str) -> Threshold | None:
    """A new stranger beats the kth highest of n others with a chance of k / (n + 1)."""
    strangers = strangers[strangers.isfinite()].sort(descending=True).values
    if not len(strangers):
        return None
    place = max(1, int(rate * (len(strangers) + 1)))
    return Threshold(float(strangers[place - 1]), place / (len(strangers) + 1), f"{len(strangers):,} walks of {basis}")
