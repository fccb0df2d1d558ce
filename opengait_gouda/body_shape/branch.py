"""From silhouettes to a shape vector."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import BodyShapeBlock
from .distillation import Distillation

_RECURRENT = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
_CHANNELS = (1, 16, 32, 32, 64)
_FEATURES = 128
_MEMORY = 0.99  # The share of the read-out's evidence that outlasts a step.


def temporal_shift(maps: Tensor, share: float) -> Tensor:
    """In [n, t, c, h, w], one share of the channels comes from the next frame and one from the last."""
    count = int(maps.shape[2] * share)
    ahead, behind, own = maps.split([count, count, maps.shape[2] - 2 * count], dim=2)
    blank = torch.zeros_like(ahead[:, :1])
    from_next = torch.cat([ahead[:, 1:], blank], dim=1)
    from_last = torch.cat([blank, behind[:, :-1]], dim=1)
    return torch.cat([from_next, from_last, own], dim=2)


def upgraded(stored: Mapping[str, Tensor], prefix: str = "shape_branch.") -> Mapping[str, Tensor]:
    """Version 0.1 had a bias where the BatchNorm is. Such weights get a BatchNorm that does the same."""
    if f"{prefix}per_frame.2.bias" not in stored:
        return stored
    weights = dict(stored)
    bias = weights.pop(f"{prefix}per_frame.2.bias")
    norm = nn.BatchNorm1d(len(bias))
    same = {**norm.state_dict(), "running_mean": -bias, "running_var": torch.full_like(bias, 1 - norm.eps)}
    return {**weights, **{f"{prefix}per_frame.3.{name}": value for name, value in same.items()}}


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
            nn.Linear(_CHANNELS[-1] * 24, _FEATURES, bias=False),
            nn.BatchNorm1d(_FEATURES),
            nn.ReLU(inplace=True),
        )
        if block.fusion in _RECURRENT:
            self.recurrent = _RECURRENT[block.fusion](_FEATURES, _FEATURES, batch_first=True)
        self.to_shape = nn.Linear(_FEATURES, block.betas)
        self.to_part = nn.Linear(block.betas, part_channels)
        self.distillation = Distillation(block.distillation, block.betas)
        # CRD, RKD and NST fix the shape vector only up to a linear map. This is the way back to betas.
        self.to_betas = nn.Linear(block.betas, block.betas).requires_grad_(False)
        self.moments: Tensor
        self.mean: Tensor
        self.spread: Tensor
        self.register_buffer("moments", torch.zeros(block.betas + 1, 2 * block.betas + 1).double(), persistent=False)
        self.register_buffer("mean", torch.zeros(block.betas))
        self.register_buffer("spread", torch.ones(block.betas))

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        return super().load_state_dict(upgraded(state_dict, prefix=""), *args, **kwargs)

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

    @torch.no_grad()
    def betas(self, shape: Tensor) -> Tensor:
        return self.to_betas(shape).float() * self.spread + self.mean

    def learn(self, shape: Tensor, priors: Tensor, labels: Tensor) -> Tensor:
        """Refit the read-out, and return the distillation loss. Every row has a prior."""
        if not len(shape):
            return shape.sum()
        with torch.autocast(shape.device.type, enabled=False):
            shape, teacher = shape.float(), (priors - self.mean) / self.spread
            self._fit_read_out(shape, teacher)
            return self.distillation(shape, teacher, labels)

    @torch.no_grad()
    def _fit_read_out(self, shape: Tensor, teacher: Tensor) -> None:
        """Least squares over recent batches. Gradient descent lags far behind a vector whose scale is free."""
        given = F.pad(shape.nan_to_num(0, 0, 0), [0, 1], value=1).double()
        self.moments.mul_(_MEMORY).add_(given.T @ torch.cat([given, teacher], 1))
        gram, wanted = self.moments.split([given.shape[1], teacher.shape[1]], 1)
        ridge = F.pad(torch.ones_like(shape[0]), [0, 1]).diag()
        solution = torch.linalg.solve_ex(gram + ridge, wanted).result
        self.to_betas.weight.copy_(solution[:-1].T)
        self.to_betas.bias.copy_(solution[-1])

    def _fuse(self, frames: Tensor) -> Tensor:
        if self.fusion in _RECURRENT:
            return self.recurrent(frames)[0][:, -1]
        return frames.amax(1) if self.fusion == "max" else frames.mean(1)
