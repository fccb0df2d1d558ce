"""Coats and bags, painted onto clips [n, t, h, w] on whichever device they are."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

# The ranges of a bag's centre and half-axes.
_BAG_LOW, _BAG_HIGH = np.array([[-0.13, 0.3, 0.04, 0.06], [0.13, 0.58, 0.09, 0.12]], np.float32)


def draw_occlusions(rng: np.random.Generator, clips: int) -> np.ndarray:
    """All of the chance in `disguise`. It stays on the host, so that choosing clips does not wait for the device."""
    return rng.random((clips, 7), np.float32)


def occlude(clips: Tensor, dice: np.ndarray, coats: float, bags: float) -> Tensor:
    """Give these shares of the clips a coat and a bag, in place."""

    def sent(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(clips.device, non_blocking=True)

    coat, hem, bag, shape = dice[:, 0], dice[:, 1], dice[:, 2], dice[:, 3:]
    for pixels in (1, 2):
        if len(chosen := np.flatnonzero((coat < coats) & ((coat < coats / 2) == (pixels == 1)))):
            at = sent(chosen)
            clips[at] = with_coat(clips[at], sent(0.5 + 0.2 * hem[chosen]), pixels)
    if len(chosen := np.flatnonzero(bag < bags)):
        at = sent(chosen)
        clips[at] = with_bag(clips[at], sent(_BAG_LOW + shape[chosen] * (_BAG_HIGH - _BAG_LOW)))
    return clips


def with_coat(clips: Tensor, hem: Tensor, pixels: int) -> Tensor:
    """Widen the body from the shoulders down to `hem` [n], a share of the height, by `pixels` in 64 on each side."""
    from kornia.morphology import dilation  # It takes a while to import.

    height = clips.shape[2]
    torso = slice(height * 10 // 64, height * 46 // 64)
    kernel = clips.new_ones(1, 1 + 2 * max(1, pixels * height // 64))
    covered = torch.arange(height, device=clips.device)[torso, None] < hem[:, None, None, None] * height
    coated = clips.clone()
    coated[:, :, torso] = torch.where(covered, dilation(clips[:, :, torso], kernel), clips[:, :, torso])
    return coated


def with_bag(clips: Tensor, ellipse: Tensor) -> Tensor:
    """Add an ellipse [n, 4]: its centre across from the middle, its centre down, and its half-axes, in heights."""
    height, width = clips.shape[2:]
    x = (torch.arange(width, device=clips.device) - width / 2) / height
    y = torch.arange(height, device=clips.device)[:, None] / height
    across, down, wide, tall = ellipse.T[..., None, None, None]
    return clips.maximum((((x - across) / wide) ** 2 + ((y - down) / tall) ** 2 < 1).to(clips.dtype))
