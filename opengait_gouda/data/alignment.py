"""Scaling and centring a body as OpenGait's pretreatment does."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

BICUBIC = -0.75  # The kernel's parameter in OpenCV, which OpenGait resizes with.
MARGIN = 0.05  # Of the height or width: how far another tool's alignment may be from OpenGait's.


def align_body(body: np.ndarray, left: int, picture_width: int, size: int, nearest: bool = False) -> np.ndarray:
    """uint8 [size, size], in which the body fills the height and its median column is the centre.

    `body` is the box around it, which starts at column `left` of the picture. OpenGait resizes the picture's whole
    width. We sample on the same grid, but only near the body. `nearest` keeps labels from being blended.
    """
    height, width = body.shape
    scaled_width = max(1, int(size * (picture_width / height)))
    # Two empty columns on either side are as far as the kernel reaches.
    start, stop = max(left - 2, 0), min(left + width + 2, picture_width)
    band = np.zeros((height, stop - start), np.float32)
    band[:, left - start : left - start + width] = body
    near = slice(start * scaled_width // picture_width, -(-stop * scaled_width // picture_width))

    row_taps, row_weights = _kernel(height, size, nearest)
    column_taps, column_weights = _kernel(picture_width, scaled_width, nearest)
    scaled = np.matmul(row_weights, band.take(row_taps, axis=0))[:, 0]
    scaled = np.matmul(column_weights[near], scaled.T.take(column_taps[near] - start, axis=0, mode="clip"))[:, 0]
    columns = np.rint(np.minimum(np.maximum(scaled, 0), 255))

    mass = (columns > 0 if nearest else columns).sum(axis=1).cumsum()
    centre = int(mass.searchsorted(mass[-1] / 2, side="right"))
    padded = np.zeros((size, len(columns) + size), np.uint8)
    padded[:, size // 2 : size // 2 + len(columns)] = columns.T
    return padded[:, centre : centre + size]


@lru_cache(maxsize=512)
def _kernel(source: int, target: int, nearest: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each target pixel, the source pixels [target, taps] that it reads, and their weights [target, 1, taps]."""
    if nearest:
        return np.arange(target)[:, None] * source // target, np.ones((target, 1, 1), np.float32)
    position = (np.arange(target)[:, None] + 0.5) * source / target - 0.5
    taps = np.floor(position).astype(np.intp) + np.arange(-1, 3)
    distance = np.abs(taps - position)
    inner = ((BICUBIC + 2) * distance - (BICUBIC + 3)) * distance**2 + 1
    outer = BICUBIC * (((distance - 5) * distance + 8) * distance - 4)
    weights = np.where(distance <= 1, inner, outer)
    return taps.clip(0, source - 1), weights[:, None].astype(np.float32)


def is_aligned(masks: Sequence[np.ndarray]) -> bool:
    """Whether these frames of one size show a body that is already centred and scaled."""
    frames = np.asarray(masks)
    height, width = frames.shape[1:]
    mass = frames.sum(axis=1, dtype=np.int32).cumsum(axis=1)
    shown = mass[:, -1] > 0
    if width > height or not shown.any():
        return False
    off_centre = np.abs((2 * mass <= mass[:, -1:]).sum(axis=1) - width // 2)[shown]
    edge = max(1, round(MARGIN * height))
    fills_height = (frames[:, :edge].any(axis=(1, 2)) & frames[:, -edge:].any(axis=(1, 2)))[shown]
    if (off_centre == 0).all() and fills_height.any():  # OpenGait's own, where a speck may have set the height.
        return True
    return bool(2 * np.count_nonzero(fills_height & (off_centre <= MARGIN * width)) > len(off_centre))
