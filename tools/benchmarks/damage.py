"""What trackers and segmenters do to a walk. Each function takes aligned frames of two people, and gives masks."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from opengait_gouda.data.masks import align

Frames = np.ndarray
Rng = np.random.Generator


def blank(walk: Frames, other: Frames, rng: Rng) -> Frames:
    """Nothing, or a few specks."""
    return (rng.random(walk.shape) < rng.choice([0, 0.003])) * np.uint8(255)


def frozen(walk: Frames, other: Frames, rng: Rng) -> Frames:
    """One pose throughout. In half of the tracks a tenth of its rim flickers, as that of someone who stands does."""
    pose = walk[rng.integers(len(walk))]
    rim = ndimage.binary_dilation(pose > 127) & ~ndimage.binary_erosion(pose > 127)
    flicker = rim & (rng.random(walk.shape) < rng.choice([0, 0.1]))
    return np.where(flicker, 255 - pose, pose)


def no_legs(walk: Frames, other: Frames, rng: Rng) -> Frames:
    """The lowest 30% to 55% is hidden."""
    return _in_scene(walk[:, : round(walk.shape[1] * rng.uniform(0.45, 0.7))])


def no_head(walk: Frames, other: Frames, rng: Rng) -> Frames:
    """The top 20% to 50% is hidden."""
    return _in_scene(walk[:, round(walk.shape[1] * rng.uniform(0.2, 0.5)) :])


def doubled(walk: Frames, other: Frames, rng: Rng, farthest: float = 1.0) -> Frames:
    """A second person, up to a seventh shorter, from a fifth of a body's height to `farthest` to the side."""
    length = min(len(walk), len(other))
    height = walk.shape[1]
    offset = round(height * rng.uniform(0.2, farthest))
    shrink = rng.uniform(6 / 7, 1)
    second = ndimage.zoom(other[:length], (1, shrink, shrink), order=1)
    scene = np.pad(walk[:length], [(0, 0), (0, 0), (0, offset)])
    place = scene[:, -second.shape[1] :, -second.shape[2] :]
    np.maximum(place, second, out=place)
    return _in_scene(scene)


def doubled_and_aligned(walk: Frames, other: Frames, rng: Rng) -> Frames:
    """Near enough for both to be in the frames that OpenGait's pretreatment makes."""
    return align(doubled(walk, other, rng, farthest=0.35))


def switched(walk: Frames, other: Frames, rng: Rng) -> Frames:
    """The other person takes over, 30% to 70% of the way. Both are aligned, so no jump in place or size shows it."""
    share = rng.uniform(0.3, 0.7)
    return np.concatenate([walk[: round(share * len(walk))], other[round(share * len(other)) :]])


def photographs(walk: Frames, other: Frames, rng: Rng) -> Frames:
    """A shaded, coloured figure before a shaded, coloured scene, with sensor noise."""
    scene = _in_scene(walk[::4])

    def surface() -> np.ndarray:
        shading = ndimage.gaussian_filter(rng.normal(size=scene.shape[1:]), rng.uniform(2, 10))
        return rng.uniform(30, 220, 3) + (shading / shading.std() * rng.uniform(10, 40))[..., None]

    picture = np.where(scene[..., None] > 127, surface(), surface()) + rng.normal(0, 2, (*scene.shape[1:], 3))
    return picture.clip(0, 255).astype(np.uint8)


def _in_scene(frames: Frames) -> Frames:
    return np.pad(frames, [(0, 0), (8, 9), (20, 20)])
