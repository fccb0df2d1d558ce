"""Coats and bags, painted onto clips [n, t, h, w] on whichever device they are."""

from __future__ import annotations

import torch
from kornia.morphology import dilation
from torch import Tensor


def with_coat(clips: Tensor, hem: Tensor, pixels: int) -> Tensor:
    """Widen the body from the shoulders down to `hem` [n], a share of the height, by `pixels` in 64 on each side."""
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
