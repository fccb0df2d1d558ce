"""A small network that reads the walking direction off silhouettes."""

from __future__ import annotations

import torch
from torch import Tensor, nn

BINS = 72


class ViewNetwork(nn.Module):
    """Every second frame of a walk, [n, t, 64, 44], to logits [n, t, BINS] over the full circle.

    One silhouette looks the same from the front as from the back. How the feet move tells them apart,
    so each frame comes with the change to the next, and the answer draws on about one stride.
    """

    def __init__(self) -> None:
        super().__init__()
        self.per_frame = nn.Sequential(
            nn.Conv2d(2, 16, 5, stride=2, padding=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 48, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(48),
            nn.ReLU(inplace=True),
            nn.Flatten(),
            nn.Linear(48 * 8 * 6, 128, bias=False),
            nn.BatchNorm1d(128),
            nn.ReLU(inplace=True),
        )
        self.over_time = nn.Sequential(
            nn.Conv1d(128, 128, 5, padding=2, padding_mode="replicate", bias=False),
            nn.BatchNorm1d(128),
            nn.ReLU(inplace=True),
            nn.AvgPool1d(11, stride=1, padding=5, count_include_pad=False),
            nn.Conv1d(128, 128, 1),
            nn.ReLU(inplace=True),
            nn.Conv1d(128, BINS, 1),
        )

    def forward(self, clips: Tensor) -> Tensor:
        change = torch.diff(clips, dim=1, append=clips[:, -1:])
        frames = torch.stack([clips, change], dim=-1).flatten(0, 1).permute(0, 3, 1, 2)
        features = self.per_frame(frames).unflatten(0, clips.shape[:2])
        return self.over_time(features.transpose(1, 2)).transpose(1, 2)
