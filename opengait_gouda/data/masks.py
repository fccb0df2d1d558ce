"""From raw masks to the aligned silhouettes that gait models take."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F

HEIGHT = 64
WIDTH = 44
MIN_PIXELS = 40  # OpenGait drops frames with less foreground than this.


def align(masks: Iterable[np.ndarray], size: int = HEIGHT) -> np.ndarray:
    """Masks (0 to 255) of any size to uint8 [t, size, size], as OpenGait's pretreatment aligns them.

    The body fills the height, and its median column is the centre. Empty frames are dropped.
    """
    frames = []
    for mask in masks:
        rows = mask.sum(axis=1, dtype=np.int64)
        if rows.sum() < MIN_PIXELS * 255:
            continue
        top, bottom = np.flatnonzero(rows)[[0, -1]]
        body = torch.from_numpy(mask[top : bottom + 1].astype(np.float32))
        width = max(1, int(size * (body.shape[1] / body.shape[0])))
        scaled = F.interpolate(body[None, None], (size, width), mode="bicubic").clamp_(0, 255).round_().numpy()
        mass = scaled[0, 0].sum(axis=0).cumsum()
        centre = int(np.argmax(mass > mass[-1] / 2))
        padded = np.zeros((size, width + size), np.uint8)
        padded[:, size // 2 : size // 2 + width] = scaled[0, 0]
        frames.append(padded[:, centre : centre + size])
    return np.stack(frames) if frames else np.zeros((0, size, size), np.uint8)


def to_width(frames: np.ndarray, width: int) -> np.ndarray:
    """Crop or pad [..., w] evenly on both sides."""
    extra = frames.shape[-1] - width
    if extra >= 0:
        return frames[..., extra // 2 : extra // 2 + width]
    left = -extra // 2
    return np.pad(frames, [(0, 0)] * (frames.ndim - 1) + [(left, -extra - left)])
