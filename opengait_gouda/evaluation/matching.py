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

# An enrolled person may walk in the target too. The yardstick for that is their distance to the nearest tenth of it.
NEAREST_SHARE = 0.1
# Within the first share of the yardstick, a walk shows that the person is there; within the second, it is then theirs.
# On CASIA-B's training subjects, 0.6 for the second took so many strangers for them that 3% passed in place of 1%.
PRESENT, THEIRS = 0.35, 0.5
HOPS = 3  # From a walk to its nearest neighbour, which is how a person's walks in other views are reached.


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
    """Walks of the target, which stand in for the strangers that the probes may be."""

    embeddings: Tensor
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


def threshold_from_strangers(strangers: Tensor, gallery: Gallery, rate: float) -> Threshold | None:
    """They are looked up in this very gallery, so the threshold rises with the gallery's size."""
    return _for_rate(rank_people(strangers, gallery, top=1).similarities[:, 0], rate, "strangers")


def threshold_from_cohort(cohort: Cohort, gallery: Gallery, rate: float) -> Threshold | None:
    """A walk is a stranger's to every enrolled person but its own, whom its folder or its embedding may show."""
    similarities = gallery.similarities(cohort.embeddings)
    named = np.array(cohort.subjects)
    place = np.searchsorted(gallery.people, named).clip(max=len(gallery.people) - 1)
    enrolled = np.flatnonzero(gallery.people[place] == named)
    similarities.masked_fill_(_own_walks(similarities, cohort.embeddings), -torch.inf)
    similarities[enrolled, place[enrolled]] = -torch.inf
    return _for_rate(similarities.amax(1), rate, "the run's target")


def threshold_from_gallery(gallery: Gallery, rate: float, most_walks: int) -> Threshold | None:
    """With its own person taken out, an enrolled walk is a stranger. A few people say too little of strangers."""
    if len(gallery.people) < ENOUGH_PEOPLE:
        return None
    sample = np.random.default_rng(0).permutation(len(gallery.embeddings))[:most_walks]
    similarities = gallery.similarities(gallery.embeddings[sample])
    similarities.scatter_(1, gallery.owners[sample, None], -torch.inf)
    return _for_rate(similarities.amax(1), rate, "the gallery")


def _own_walks(similarities: Tensor, embeddings: Tensor) -> Tensor:
    """[walks, people]: where a walk of the cohort seems to be that enrolled person's, and so is no stranger's."""
    apart = 1 - similarities
    # The nearest may be the person's own, so the yardstick is the runner-up's distance at least.
    place = min(len(apart), max(2, math.ceil(NEAREST_SHARE * len(apart))))
    yardstick = apart.topk(place, dim=0, largest=False).values[-1]
    present = apart.amin(0) < PRESENT * yardstick
    theirs = present & (apart < THEIRS * yardstick)
    neighbour = distances(embeddings, embeddings, np.arange(len(apart))).fill_diagonal_(torch.inf).argmin(1).cpu()
    for _ in range(HOPS):
        theirs |= theirs[neighbour]
    return theirs


def _for_rate(strangers: Tensor, rate: float, basis: str) -> Threshold | None:
    """A new stranger beats the kth highest of n others with a chance of k / (n + 1)."""
    strangers = strangers[strangers.isfinite()].sort(descending=True).values
    if not len(strangers):
        return None
    place = max(1, int(rate * (len(strangers) + 1)))
    return Threshold(float(strangers[place - 1]), place / (len(strangers) + 1), f"{len(strangers):,} walks of {basis}")
