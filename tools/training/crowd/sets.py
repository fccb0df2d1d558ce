"""Many people, each filmed from several directions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from opengait_gouda.progress import track

from ..supervised import cached
from .footage import film_walk
from .people import Person, new_person

# The network mirrors those who walk to the right, so these only teach it that mirroring swaps a person's sides.
TO_THE_RIGHT = 0.12


@dataclass(frozen=True)
class Crowd:
    people: int
    walks: int
    frames: int
    seed: int

    def person(self, number: int) -> Person:
        return new_person(np.random.default_rng([self.seed, number, 1]))

    def views(self) -> np.ndarray:
        """[people, walks], in degrees."""
        rng, shape = np.random.default_rng(self.seed), (self.people, self.walks)
        return rng.uniform(-8, 188, shape) + 180 * (rng.random(shape) < TO_THE_RIGHT)

    def clips(self) -> Tensor:
        """uint8 [people, walks, frames, 64, 44]"""
        return cached(f"crowd-{self.people}-{self.walks}-{self.frames}-{self.seed}", self._film)

    def _film(self) -> np.ndarray:
        clips = np.empty((self.people, self.walks, self.frames, 64, 44), np.uint8)
        for number, views in enumerate(track(self.views(), "Generating", self.people)):
            person, rng = self.person(number), np.random.default_rng([self.seed, number, 2])
            clips[number] = [film_walk(person, view, self.frames, rng) for view in views]
        return clips
