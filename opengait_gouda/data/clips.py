"""Which frames of a sequence make a clip."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Clips:
    """Runs of `frames` frames, `step` apart; closer together where the sequence is too short for that."""

    frames: int
    step: int = 1

    def starts(self, length: np.ndarray) -> np.ndarray:
        """How many different starts sequences of these lengths allow."""
        return length - np.minimum(length - 1, self._reach(length))

    def take(self, sequence: np.ndarray, start: int) -> np.ndarray:
        """A clip of exactly `frames` frames. A sequence with fewer is looped."""
        offsets = np.arange(self.frames) * self._reach(len(sequence)) // max(self.frames - 1, 1)
        return sequence[(start + offsets) % len(sequence)]

    def middle(self, sequence: np.ndarray) -> np.ndarray:
        """At most `frames` frames around the middle, and none twice."""
        if len(sequence) <= self.frames:
            return sequence
        return self.take(sequence, (len(sequence) - 1 - int(self._reach(len(sequence)))) // 2)

    def _reach(self, length: np.ndarray | int) -> np.ndarray:
        """From the first frame to the last, leaving room for a second start if there can be one."""
        return np.maximum(np.minimum((self.frames - 1) * self.step, length - 2), self.frames - 1)
