"""Batches of a few people, each in several looks."""

from __future__ import annotations

import numpy as np

from ...method.triplets import share_of

CLIPS_OF_A_PERSON = 4


class PeopleSampler:
    """A stretch that is nobody's is a person of its own, seen in several clips."""

    def __init__(self, person: np.ndarray, group: np.ndarray, top: float) -> None:
        person = np.where(person < 0, person.max() + 1 + np.arange(len(person)), person)
        order = np.argsort(person, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(person[order])) + 1)
        members.sort(key=len, reverse=True)
        self.person = person
        self.members = members[: share_of(len(members), top)]
        sizes = np.array([len(own) for own in self.members])
        self.chances = sizes / sizes.sum()
        # A group is drawn by the square root of its size, so that a rare look is seen more than its share.
        self.weights = np.bincount(group)[group] ** -0.5

    def draw(self, people: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Indices of stretches, and whose each is."""
        chosen = rng.choice(len(self.members), people, replace=len(self.members) < people, p=self.chances)
        index = np.concatenate([self._stretches(self.members[who], rng) for who in chosen])
        return index, self.person[index]

    def _stretches(self, own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances = self.weights[own] / self.weights[own].sum()
        different = rng.choice(own, min(len(own), CLIPS_OF_A_PERSON), replace=False, p=chances)
        return np.resize(different, CLIPS_OF_A_PERSON)
