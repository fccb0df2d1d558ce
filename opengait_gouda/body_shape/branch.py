"""From silhouettes to a shape vector."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import BodyShapeBlock
from .distillation import Distillation

_RECURRENT = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
_CHANNELS = (1, 16, 32, 32, 64)
_FEATURES = 128


def temporal_shift(maps: Tensor, share: float) -> Tensor:
    """In [n, t, c, h, w], one share of the channels comes from the next frame and one from the last."""
    count = int(maps.shape[2] * share)
    ahead, behind, own = maps.split([count, count, maps.shape[2] - 2 * count], dim=2)
    return torch.cat([F.pad(ahead[:, 1:], [0] * 7 + [1]), F.pad(behind[:, :-1], [0] * 6 + [1, 0]), own], dim=2)


class ShapeBranch(nn.Module):
    def __init__(self, block: BodyShapeBlock, part_channels: int) -> None:
        super().__init__()
        self.fusion, self.shift = block.fusion, block.shift if block.fusion == "shift" else 0.0
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(narrow, wide, 3, stride, 1, bias=False), nn.BatchNorm2d(wide), nn.ReLU(inplace=True)
            )
            for narrow, wide, stride in zip(_CHANNELS, _CHANNELS[1:], (2, 2, 2, 1))
        )
        self.per_frame = nn.Sequential(
            nn.AdaptiveAvgPool2d((8, 3)),
            nn.Flatten(),
            nn.Linear(_CHANNELS[-1] * 24, _FEATURES),
            nn.ReLU(inplace=True),
        )
        if block.fusion in _RECURRENT:
            self.recurrent = _RECURRENT[block.fusion](_FEATURES, _FEATURES, batch_first=True)
        self.to_shape = nn.Linear(_FEATURES, block.betas)
        self.to_part = nn.Linear(block.betas, part_channels)
        self.distillation = Distillation(block.distillation, block.betas)
        # CRD, RKD and NST fix the shape vector only up to a linear map. This learns the way back to betas.
        self.to_betas = nn.Linear(block.betas, block.betas)
        self.mean: Tensor
        self.spread: Tensor
        self.register_buffer("mean", torch.zeros(block.betas))
        self.register_buffer("spread", torch.ones(block.betas))

    def forward(self, clips: Tensor, lengths: list[int] | None = None) -> Tensor:
        """[n, t, h, w] to [n, betas]. With `lengths`, the clips are packed end to end in one row."""
        lengths = lengths or [clips.shape[1]]
        maps = clips[:, :, None]
        for at, layer in enumerate(self.layers):
            if at and self.shift:
                maps = torch.cat([temporal_shift(piece, self.shift) for piece in maps.split(lengths, 1)], 1)
            maps = layer(maps.flatten(0, 1)).unflatten(0, clips.shape[:2])
        frames = self.per_frame(maps.flatten(0, 1)).unflatten(0, clips.shape[:2])
        return self.to_shape(torch.cat([self._fuse(piece) for piece in frames.split(lengths, 1)]))

    def joined(self, embeddings: Tensor, shape: Tensor) -> Tensor:
        """The backbone's parts [n, c, p], and the shape as one more."""
        return torch.cat([embeddings, self.to_part(shape)[..., None].to(embeddings.dtype)], dim=2)

    def betas(self, shape: Tensor) -> Tensor:
        return self.to_betas(shape).float() * self.spread + self.mean

    def losses(self, shape: Tensor, priors: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Distillation, and the read-out's error, which trains the read-out alone. Every row has a prior."""
        if not len(shape):
            return shape.sum(), shape.sum()
        with torch.autocast(shape.device.type, enabled=False):
            shape, teacher = shape.float(), (priors - self.mean) / self.spread
            return self.distillation(shape, teacher, labels), F.mse_loss(self.to_betas(shape.detach()), teacher)

    def _fuse(self, frames: Tensor) -> Tensor:
        if self.fusion in _RECURRENT:
            return self.recurrent(frames)[0][:, -1]
        return frames.amax(1) if self.fusion == "max" else frames.mean(1)
