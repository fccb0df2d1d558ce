"""Coats, bags and camera faults, painted onto silhouettes on whichever device they are."""

from __future__ import annotations

import torch
from kornia.geometry.transform import warp_affine
from kornia.morphology import dilation
from torch import Tensor


def with_coat(clips: Tensor, hem: Tensor) -> Tensor:
    """Widen [n, t, h, w] from the shoulders down to `hem` [n], a share of the height."""
    rows = torch.linspace(0, 1, clips.shape[2], device=clips.device)[:, None]
    wider = dilation(clips, clips.new_ones(1, 1 + 2 * max(1, clips.shape[2] // 64)), engine="shift")
    return torch.where((rows > 0.15) & (rows < hem[:, None, None, None]), wider, clips)


def with_bag(clips: Tensor, ellipse: Tensor) -> Tensor:
    """Add an ellipse [n, 4]: its centre across from the middle, its centre down, and its half-axes, in heights."""
    height, width = clips.shape[2:]
    x = (torch.arange(width, device=clips.device) - width / 2) / height
    y = torch.arange(height, device=clips.device)[:, None] / height
    across, down, wide, tall = ellipse.T[..., None, None, None]
    return clips.maximum((((x - across) / wide) ** 2 + ((y - down) / tall) ** 2 < 1).to(clips.dtype))


def warped(clips: Tensor, change: Tensor) -> Tensor:
    """Apply identity + `change` [n, 2, 2] about the centre."""
    centre = clips.new_tensor(clips.shape[:1:-1])[:, None] / 2
    return warp_affine(clips, torch.cat([torch.eye(2, device=clips.device) + change, -change @ centre], 2), clips.shape[2:])
