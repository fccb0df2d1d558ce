"""Scaling and centring a body as OpenGait's pretreatment does."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

BICUBIC = -0.75  # The kernel's parameter in OpenCV, which OpenGait resizes with.
TILE = 32  # Columns.
MARGIN = 0.05  # Of the height or width: how far another tool's alignment may be from OpenGait's.


def align_body(body: np.ndarray, left: int, picture_width: int, size: int, nearest: bool = False) -> np.ndarray:
    """uint8 [size, size], in which the body fills the height and its median column is the centre.

    `body` is the box around it, which starts at column `left` of the picture. OpenGait resizes the picture's whole
    width. We sample on the same grid, but only near the body. `nearest` keeps labels from being blended.
    """
    height, width = body.shape
    scaled_width = max(1, int(size * (picture_width / height)))
    # The columns' weights are made for whole tiles of the picture, so that the next frames can use them again.
    start, stop = left // TILE * TILE, min(-(-(left + width) // TILE) * TILE, picture_width)
    across = _weights(picture_width, scaled_width, start, stop, nearest)[left - start : left - start + width]
    down = _weights(height, size, 0, height, nearest)
    scaled = _rounded((down.T @ body.astype(np.float32)) @ across)

    mass = np.add.reduce(scaled > 0 if nearest else scaled, axis=0).cumsum()
    centre = int(mass.searchsorted(mass[-1] / 2, side="right"))
    padded = np.zeros((size, len(mass) + size), np.uint8)
    padded[:, size // 2 : size // 2 + len(mass)] = scaled
    return padded[:, centre : centre + size]


def resize(frame: np.ndarray, size: int, nearest: bool = False) -> np.ndarray:
    """A frame that is aligned already, at the height `size`."""
    height, width = frame.shape
    if height == size:
        return frame
    down = _weights(height, size, 0, height, nearest)
    across = _weights(width, round(width * size / height), 0, width, nearest)
    return _rounded((down.T @ frame.astype(np.float32)) @ across).astype(np.uint8)


def _rounded(levels: np.ndarray) -> np.ndarray:
    np.maximum(levels, 0, out=levels)
    np.minimum(levels, 255, out=levels)
    return np.rint(levels, out=levels)


@lru_cache(maxsize=2048)
def _weights(source: int, target: int, start: int, stop: int, nearest: bool) -> np.ndarray:
    """The matrix from the pixels `start` to `stop` of a line to those that they reach once it is resized."""
    pixels = np.arange(max(0, (start - 2) * target // source), min(target, (stop + 2) * target // source + 1))[:, None]
    if nearest:
        taps, weights = pixels * source // target, np.ones(pixels.shape)
    else:
        position = (pixels + 0.5) * source / target - 0.5
        taps = np.floor(position).astype(np.intp) + np.arange(-1, 3)
        weights = _bicubic(np.abs(taps - position))
    taps = taps.clip(0, source - 1)  # Beyond the picture, its edge repeats.
    inside = (taps >= start) & (taps < stop)
    matrix = np.zeros((stop - start, len(pixels)), np.float32)
    np.add.at(matrix, (taps[inside] - start, inside.nonzero()[0]), weights[inside])
    return matrix


def _bicubic(distance: np.ndarray) -> np.ndarray:
    inner = ((BICUBIC + 2) * distance - (BICUBIC + 3)) * distance**2 + 1
    outer = BICUBIC * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, inner, outer)


def is_aligned(masks: Sequence[np.ndarray] | np.ndarray) -> bool:
    """Whether these frames of one size show a body that is already centred and scaled."""
    height, width = masks[0].shape
    if width > height:
        return False
    edge = max(1, round(MARGIN * height))
    all_exact, aligned, shown = True, 0, 0
    for mask in masks:
        mass = np.add.reduce(mask, axis=0, dtype=np.int32).cumsum()
        if not mass[-1]:
            continue
        shown += 1
        off_centre = abs(mass.searchsorted(mass[-1] // 2, side="right") - width // 2)
        if off_centre == 0:  # As OpenGait centres. The top or bottom may then be a speck's, and the body in pieces.
            aligned += bool(np.count_nonzero(mask[:edge]) and np.count_nonzero(mask[-edge:]))
        else:
            all_exact = False
            body_rows = np.count_nonzero(mask.max(axis=1) > mask.max() // 2)
            aligned += bool(off_centre <= MARGIN * width and body_rows >= height - edge)
        if 2 * aligned > len(masks):
            return True
    # A speck may also have set the height, and then been scaled away.
    return 2 * aligned > shown or (all_exact and aligned > 0)
