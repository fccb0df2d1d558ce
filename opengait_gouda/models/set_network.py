"""The compact gait model, which treats a sequence as a set of frames."""

from __future__ import annotations

import torch
from torch import Tensor, nn


def pool_frames(maps: Tensor, clips: int) -> Tensor:
    """Feature maps [clips * t, c, h, w] to [clips, 2 * c, h, w]: their root mean square over time, and their mean."""
    maps = maps.permute(0, 2, 3, 1).unflatten(0, (clips, -1))
    # Not the usual maximum, which one badly cut frame can take over: it scores worse the longer the sequence.
    root_mean_square = (maps.square().mean(1) + 1e-3).sqrt()
    return torch.cat([root_mean_square, maps.mean(1)], dim=-1).permute(0, 3, 1, 2)


class SetNetwork(nn.Module):
    """Silhouettes [n, t, 64, 44] from 0 to 1, to embeddings [n, 48, 16]: one vector per horizontal strip."""

    def __init__(self) -> None:
        super().__init__()
        self.per_frame = nn.Sequential(
            nn.Conv2d(1, 16, 5, stride=2, padding=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(inplace=True),
        )
        self.per_set = nn.Sequential(
            nn.BatchNorm2d(64),
            nn.Conv2d(64, 64, 3, stride=(1, 2), padding=(1, 0), bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 64, 3, padding=1, bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(inplace=True),
        )
        self.per_strip = nn.Parameter(torch.randn(16, 5 * 64, 48) * 0.05)

    def forward(self, clips: Tensor) -> Tensor:
        pooled = pool_frames(self.per_frame(clips.flatten(0, 1)[:, None]), len(clips))  # [n, 64, 16, 11]
        strips = self.per_set(pooled).permute(2, 0, 3, 1).flatten(2)  # [16, n, 5 * 64]
        return ((strips - 0.4) @ self.per_strip).permute(1, 2, 0)
