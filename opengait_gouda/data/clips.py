"""Which frames of a sequence make a clip."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Clips:
    """Runs of `frames` frames, `step` apart; closer together where the sequence is too short for that."""

    frames: int
    step: int = 1

    def starts(self, length: np.ndarray) -> np.ndarray:
        """How many different starts sequences of these lengths allow. One that is looped may start anywhere."""
        return np.where(length <= self.frames, length, length - self._reach(length))

    def take(self, sequence: Any, start: int) -> Any:
        """Exactly `frames` frames. A sequence with no more than that is looped."""
        offsets = np.arange(self.frames) * self._reach(len(sequence)) // max(self.frames - 1, 1)
        return sequence[(start + offsets) % len(sequence)]

    def middle(self, sequence: Any) -> Any:
        """At most `frames` frames around the middle, and none twice."""
        if len(sequence) <= self.frames:
            return sequence
        spare = len(sequence) - 1 - int(self._reach(len(sequence)))
        return self.take(sequence, spare // 2)

    def _reach(self, length: np.ndarray | int) -> np.ndarray:
        """From the first frame to the last, leaving room for a second start if there can be one."""
        wanted = (self.frames - 1) * self.step
        return np.maximum(np.minimum(wanted, length - 2), self.frames - 1)
