"""Deciding which pixels of a mask are foreground, whatever values and channels it was saved with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SAMPLE_SIDE = 64  # Levels are read from about this many pixels across, which is plenty for a histogram.
FAINT = 1 / 32  # Of the peak. Parsers have fewer than 32 classes, so anything fainter is no label.
MIN_PARTS = 0.01  # Flat, dim regions are body parts once they are this share of the bright ones. A head is 8%.
MAX_MIDTONES = 0.35  # A mask's pixels lie near its two levels, but for the body's rim.
NOISE = 3  # Grey levels by which compression alone moves a flat background.
NEAR_BLACK = 48  # A noisy background is a mask's only if it is this near to black or white.
_SUBTRACTOR_LEVELS = [0, 127, 255]  # OpenCV's background subtractors mark shadows with 127.


class NotAMask(ValueError):
    """The frames are photographs."""


@dataclass(frozen=True)
class Foreground:
    """One rule for all frames of a sequence. The defaults are those of a white mask on black."""

    cut: float | None = None  # Values that are not grey levels are first split here; None takes them as they are.
    scale: float = 1.0  # From stored values to grey levels.
    channel: int | None = 0  # The channel that holds the mask; None if any may.
    background: tuple[int, ...] = (0,)  # For each channel that is read.
    threshold: int = 127  # Foreground differs from the background by more than this.
    soft: bool = True  # Whether the grey levels of the rim are worth keeping.

    def contrast(self, frame: np.ndarray) -> np.ndarray:
        """uint8 [h, w]: how far each pixel is from the background."""
        frame = _grey_levels(frame, self.cut, self.scale)
        if frame.ndim == 2:
            return _distance(frame, self.background[0])
        planes = _planes(frame, self.channel)
        distances = [_distance(plane, level) for plane, level in zip(planes, self.background)]
        return distances[0] if len(distances) == 1 else np.maximum.reduce(distances)

    def mask(self, contrast: np.ndarray) -> np.ndarray:
        """White on black."""
        return contrast if self.soft else (contrast > self.threshold) * np.uint8(255)


def find_foreground(sample: Sequence[np.ndarray], lossy: bool = False) -> Foreground:
    """The rule for a sequence, from a few of its frames [h, w] or [h, w, channels]."""
    thinned = [frame[:: _step(frame), :: _step(frame)] for frame in sample]
    cut, scale = _value_range(thinned)
    frames = [_grey_levels(frame, cut, scale) for frame in thinned]
    channel = _mask_channel(frames)
    # People seldom reach the picture's sides, so the typical value there is the background.
    background = tuple(map(_typical_side, zip(*(_planes(frame, channel) for frame in frames))))
    levels = Foreground(None, 1.0, channel, background)
    contrasts = [levels.contrast(frame) for frame in frames]
    noise = _typical_side(contrasts)

    counts = np.bincount(np.concatenate([contrast.ravel() for contrast in contrasts]), minlength=256)
    peak = int(np.flatnonzero(counts)[-1])
    floor = int(peak * FAINT)
    exact = not lossy and noise == 0
    shadows = np.flatnonzero(counts).tolist() == _SUBTRACTOR_LEVELS
    if exact and not shadows and (channel is None or _has_parts(contrasts, counts, floor, peak)):
        return Foreground(cut, scale, channel, background, floor, soft=False)

    textured = noise > NOISE and (channel is None or NEAR_BLACK < background[0] < 255 - NEAR_BLACK)
    if textured or counts[peak // 6 + 1 : peak * 2 // 3].sum() > MAX_MIDTONES * counts.sum():
        raise NotAMask
    # Dark colours of a compressed parsing map lie far below its brightest.
    threshold = peak // 4 if channel is None else peak // 2
    return Foreground(cut, scale, channel, background, threshold, soft=exact and peak == 255 and not shadows)


def _step(frame: np.ndarray) -> int:
    return max(1, frame.shape[0] // SAMPLE_SIDE)


def _value_range(frames: list[np.ndarray]) -> tuple[float | None, float]:
    """Where to split logits and large labels, or how to scale probabilities and 16-bit values."""
    if frames[0].dtype == np.uint8:
        return None, 1.0
    values = np.concatenate([frame.ravel() for frame in frames]).astype(np.float32)
    values = values[np.isfinite(values)]
    low, high = values.min(initial=0), values.max(initial=0)
    if low < -high / 2:  # Resampling also undershoots, but by less.
        return (0.0 if high > 0 else float(low) / 2), 1.0
    if high < 1.5:  # Resampling and rounding overshoot 1, and labels go on to 2.
        return None, 255.0
    return None, 1.0 if high < 1.5 * 255 else 255 / float(high)


def _grey_levels(frame: np.ndarray, cut: float | None, scale: float) -> np.ndarray:
    if cut is not None:
        return (frame > cut) * np.uint8(255)
    if frame.dtype == np.uint8 and scale == 1:
        return frame
    scaled = np.rint(frame * np.float32(scale))
    return np.fmin(np.fmax(scaled, 0), 255).astype(np.uint8)  # fmax takes NaN for background.


def _mask_channel(frames: list[np.ndarray]) -> int | None:
    layered = [frame for frame in frames if frame.ndim == 3]
    if any(frame.shape[2] in (2, 4) and np.ptp(frame[..., -1]) for frame in layered):
        return -1  # Transparency.
    tinted = (
        _distance(frame[..., 0], frame[..., other]) for frame in layered for other in (1, 2) if frame.shape[2] > 2
    )
    return None if any(tint.max() > 8 * NOISE for tint in tinted) else 0


def _planes(frame: np.ndarray, channel: int | None) -> list[np.ndarray]:
    if frame.ndim == 2:
        return [frame] * (3 if channel is None else 1)
    return [frame[..., at] for at in ((0, 1, 2) if channel is None else (channel,))]


def _typical_side(planes: Sequence[np.ndarray]) -> int:
    """The median of two columns near the sides, inside any line that frames the picture."""
    columns = [plane[:, column] for plane in planes for column in (plane.shape[1] // 20, -1 - plane.shape[1] // 20)]
    sides = np.sort(np.concatenate(columns), kind="stable")
    return int(sides[len(sides) // 2])


def _distance(plane: np.ndarray, level: int | np.ndarray) -> np.ndarray:
    if isinstance(level, int) and level == 0:
        return plane
    return np.maximum(plane, level) - np.minimum(plane, level)


def _has_parts(contrasts: list[np.ndarray], counts: np.ndarray, floor: int, peak: int) -> bool:
    """Whether dim pixels form flat regions, as labels do, and not the thin ramp of a soft rim."""
    least = MIN_PARTS * counts[peak // 2 + 1 :].sum()
    if counts[floor + 1 : peak // 2 + 1].max(initial=0) <= least / 2:  # A rim spreads over many levels.
        return False
    flat = 0
    for contrast in contrasts:
        pixel, below, beside = contrast[:-1, :-1], contrast[1:, :-1], contrast[:-1, 1:]
        dim = (pixel > floor) & (pixel <= peak // 2)
        flat += int(np.count_nonzero(dim & (pixel == below) & (pixel == beside)))
    return bool(flat > least)
