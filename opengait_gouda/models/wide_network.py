"""The default gait model. It is wide and shallow, since deeper ones learn what is true of generated walkers only."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .set_network import pool_frames

PER_FRAME, PER_SET, EMBEDDING = 96, 96, 48  # Channels.
STRIPS, COLUMNS = 16, 4


def mirrored(frames: Tensor) -> Tensor:
    """Alignment puts the body's middle just right of the frame's, so a mirror image is shifted back."""
    return frames.flip(-1).roll(1, -1)


class FacingLeft(nn.Module):
    """Mirrors the clips of people who walk to the right, so that the network has half as many views to learn."""

    CLEARLY_RIGHT = -0.3  # The sine of the view. Nearer the front, mirroring at random would swap a person's sides.

    def __init__(self) -> None:
        super().__init__()
        self.leftward = nn.Sequential(
            nn.Conv2d(1, 8, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(8, 16, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * 8 * 6, 32),
            nn.ReLU(),
            nn.Linear(32, 1),
        ).requires_grad_(False)  # It is trained apart, on views.

    def sine(self, clips: Tensor) -> Tensor:
        """Of each clip's view, from its mean silhouette. A mirror image gives exactly the opposite."""
        mean = clips.mean(1, keepdim=True)
        return (self.leftward(mean) - self.leftward(mirrored(mean)))[:, 0]

    def forward(self, clips: Tensor) -> Tensor:
        walks_right = self.sine(clips) < self.CLEARLY_RIGHT
        return torch.where(walks_right[:, None, None, None], mirrored(clips), clips)


class WideNetwork(nn.Module):
    """Silhouettes [n, t, 64, 44] from 0 to 1, to embeddings [n, 48, 16]: one vector per horizontal strip."""

    def __init__(self) -> None:
        super().__init__()
        self.facing_left = FacingLeft()
        self.per_frame = nn.Sequential(
            # The sides of a frame are empty, so they are not padded.
            nn.Conv2d(1, 32, (5, 8), stride=2, padding=(2, 0)),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 48, 3, stride=2, padding=(1, 0)),
            nn.ReLU(inplace=True),
            nn.Conv2d(48, PER_FRAME, 3, stride=(1, 2), padding=(1, 0)),
            nn.ReLU(inplace=True),
        )
        self.standardise = nn.BatchNorm2d(2 * PER_FRAME, affine=False)
        self.per_set = nn.Sequential(
            nn.Conv2d(2 * PER_FRAME, PER_SET, 3, padding=1, bias=False),
            nn.BatchNorm2d(PER_SET),
            nn.ReLU(inplace=True),
            nn.BatchNorm2d(PER_SET, affine=False),
        )
        self.per_strip = nn.Parameter(torch.randn(STRIPS, COLUMNS * (2 * PER_FRAME + PER_SET), EMBEDDING) * 0.05)

    def forward(self, clips: Tensor) -> Tensor:
        frames = self.facing_left(clips).flatten(0, 1)[:, None]
        pooled = self.standardise(pool_frames(self.per_frame(frames), len(clips)))  # [n, 192, 16, 4]
        # The last layer also sees the plainer features, which hold more for a solve on real people.
        both = torch.cat([pooled, self.per_set(pooled)], dim=1)
        return (both.permute(2, 0, 3, 1).flatten(2) @ self.per_strip).permute(1, 2, 0)
