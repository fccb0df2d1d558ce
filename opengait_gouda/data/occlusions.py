"""Coats and bags, painted onto aligned silhouettes. Lengths are shares of the frame's height."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d

SHOULDERS = 0.16
HEMS = 0.5, 0.7  # From a jacket that ends at the hips to a coat that ends at the knees.
PADDINGS = 1 / 64, 2 / 64  # On each side: about 3 and 5 cm.
# A bag is an ellipse between the chest and the knee: its centre across and down, and its two half-axes.
SMALLEST_BAG, LARGEST_BAG = (-0.15, 0.35, 0.05, 0.07), (0.15, 0.62, 0.11, 0.13)


@dataclass(frozen=True)
class Occlusion:
    coat: tuple[float, float] | None = None  # Hem and padding.
    bag: tuple[float, ...] | None = None

    def painted(self, clip: Any) -> Any:
        """A clip of other inputs says whether its silhouettes are `paintable`, and stays as it is if not."""
        if isinstance(clip, np.ndarray):
            return self._paint(clip.copy())
        return clip.with_silhouettes(self._paint(clip.silhouettes.copy())) if clip.paintable else clip

    def _paint(self, frames: np.ndarray) -> np.ndarray:
        height, width = frames.shape[1:]
        if self.coat:
            hem, padding = self.coat
            torso = frames[:, round(SHOULDERS * height) : round(hem * height)]
            torso[:] = maximum_filter1d(torso, 1 + 2 * max(1, round(padding * height)), axis=2)
        if self.bag:
            across, down, wide, tall = self.bag
            x = (np.arange(width) - width / 2) / height
            y = np.arange(height)[:, None] / height
            frames[:, ((x - across) / wide) ** 2 + ((y - down) / tall) ** 2 < 1] = 255
        return frames


def draw_occlusions(rng: np.random.Generator, clips: int, coats: float, bags: float) -> list[Occlusion]:
    """One for each clip, of which these shares get a coat and a bag."""

    def draw() -> Occlusion:
        coat = rng.uniform(*HEMS), PADDINGS[rng.integers(len(PADDINGS))]
        bag = tuple(rng.uniform(SMALLEST_BAG, LARGEST_BAG))
        return Occlusion(coat if rng.random() < coats else None, bag if rng.random() < bags else None)

    return [draw() for _ in range(clips)]


def silhouettes_of(sequence: Any) -> np.ndarray | None:
    """A sequence is uint8 silhouettes [t, h, w], or other inputs that may have such silhouettes among them."""
    return sequence if isinstance(sequence, np.ndarray) else sequence.silhouettes
