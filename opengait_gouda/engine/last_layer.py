"""The linear layer that a model ends in, found by watching the model and not by its name.

Numbers are written over the result of every linear map, and the embedding then shows which arrive, and where.
BatchNorm, reshaping and normalising may follow the layer.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..method.similarity import with_parts
from .encoder import PROBE, Encoder, Inputs
from .linear_calls import LinearCall, LinearCalls

CLIPS = 3  # Two show how far apart the clips' rows lie, and the third confirms it.
GAIN = 1024.0  # Written numbers are this large, so that they stand out from a BatchNorm's offset in float32.


@dataclass(frozen=True)
class InputReader:
    """Where each part's input lies: (call, outer, inner, stride), with the call's rows as [outer, clip, stride]."""

    places: tuple[tuple[int, int, int, int], ...]
    width: int  # Narrower inputs are padded with zeros.

    def __call__(self, encoder: Encoder, inputs: Inputs, clips: int) -> Tensor:
        """[n, p, width]"""
        with LinearCalls(encoder.module) as watched:
            encoder(inputs)
        return self.pick(watched.calls, clips)

    def pick(self, calls: list[LinearCall], clips: int) -> Tensor:
        rows = {call: calls[call].rows() for call in {place[0] for place in self.places}}
        parts = [
            rows[call].unflatten(0, (-1, clips, stride))[outer, :, inner] for call, outer, inner, stride in self.places
        ]
        return torch.stack([F.pad(part, (0, self.width - part.shape[1])) for part in parts], dim=1).float()


@dataclass(frozen=True)
class LastLayer:
    """Up to its length, part p of the embedding is input[p] @ weight()[p] + offset[p]."""

    read: InputReader
    matrices: list[Tensor]  # For each part, a view [inputs, channels] of a parameter.
    channels: Tensor  # [p, c]: the columns of that matrix which make the part.
    scale: Tensor  # [p, c]
    offset: Tensor  # [p, c]
    unit_columns: bool  # The model scales each column of the matrix to length one.

    def weight(self) -> Tensor:
        """[p, width, c], on the CPU."""
        columns = [matrix.cpu().float()[:, chosen] for matrix, chosen in zip(self.matrices, self.channels)]
        columns = [F.normalize(part, dim=0) for part in columns] if self.unit_columns else columns
        padded = [F.pad(part, (0, 0, 0, self.read.width - len(part))) for part in columns]
        return torch.stack(padded) * self.scale[:, None]

    def write(self, weight: Tensor) -> None:
        """Make `weight()` this; or, where columns must be of one length, a rotation of it with the same cosines."""
        if self.unit_columns:
            weight = _with_even_columns(weight)
        for matrix, chosen, part in zip(self.matrices, self.channels, weight / self.scale[:, None]):
            matrix[:, chosen.to(matrix.device)] = part[: len(matrix)].to(matrix)

    def sharing(self) -> Tensor:
        """For each part, the first part that has the very same weights."""
        keys = [(matrix.data_ptr(), *chosen.tolist()) for matrix, chosen in zip(self.matrices, self.channels)]
        return torch.tensor([keys.index(key) for key in keys])


def find_last_layer(encoder: Encoder, sequence: Any) -> LastLayer | None:
    """None unless every part of the embedding is a linear map of something, by weights that the model stores."""
    inputs = encoder.on_device(encoder.collate([PROBE.take(sequence, start) for start in range(CLIPS)]))

    def embed(replace: Callable[[int, LinearCall, Tensor], Tensor] | None) -> tuple[Tensor, list[LinearCall]]:
        """[n, p, c] in float32, whatever the run's precision."""
        with encoder.evaluating(), torch.autocast(encoder.group.device.type, enabled=False):
            watched = LinearCalls(encoder.module, replace)
            with watched:
                embeddings = encoder.forward(*inputs)
        return with_parts(embeddings).mT.float().cpu(), watched.calls

    origin = embed(lambda number, call, y: torch.zeros_like(y))[0]
    scale = (embed(lambda number, call, y: torch.full_like(y, GAIN))[0] - origin) / GAIN

    def arriving(numbers: Callable[[int, LinearCall, Tensor], Tensor]) -> Tensor:
        return (embed(lambda *given: GAIN * numbers(*given))[0] - origin) / (GAIN * scale)

    found = torch.stack(
        [
            arriving(lambda number, call, y: torch.full_like(y, number)),
            arriving(lambda number, call, y: call.numbered(y, call.row_axes)),
            arriving(lambda number, call, y: call.numbered(y, call.stack_axis)),
            arriving(lambda number, call, y: call.numbered(y, call.channel_axis)),
        ]
    )
    whole = found.round()
    one_row_for_each_part = bool((whole[:3] == whole[:3, :, :, :1]).all())
    if not (torch.allclose(found, whole, atol=0.1, rtol=0) and one_row_for_each_part and whole.min() >= 0):
        return None
    numbers, rows, stacked = whole[:3, :, :, 0].long()
    embeddings, calls = embed(None)
    numbers -= len(calls)  # Counted from the end, since a backbone's calls may vary with the batch.
    offset = embed(lambda number, call, y: _bias_of(call, y))[0][0]
    try:
        places = tuple(_place(number, *two) for number, two in zip(numbers[0].tolist(), rows[:2].T.tolist()))
        matrices = [calls[number].matrix(at) for number, at in zip(numbers[0].tolist(), stacked[0].tolist())]
        reader = InputReader(places, max(map(len, matrices)))
        layer = LastLayer(reader, matrices, whole[3, 0].long(), scale[0], offset, calls[places[0][0]].unit_columns)
        explained = torch.einsum("npi,pic->npc", reader.pick(calls, CLIPS).cpu(), layer.weight()) + offset
    except (IndexError, RuntimeError, ZeroDivisionError):  # The numbers were mixed, and came out whole by chance.
        return None
    same_direction = torch.allclose(F.normalize(explained, dim=2), F.normalize(embeddings, dim=2), atol=1e-2)
    return layer if same_direction and torch.allclose(layer.scale, layer.scale[layer.sharing()]) else None


def _with_even_columns(weight: Tensor) -> Tensor:
    """The Hartley transform spreads each principal axis over all columns, and is a rotation."""
    left, values, _ = torch.linalg.svd(weight, full_matrices=False)
    spectrum = torch.fft.fft(left * values[:, None], n=weight.shape[2], norm="ortho")
    return spectrum.real - spectrum.imag


def _place(call: int, first_row: int, second_row: int) -> tuple[int, int, int, int]:
    stride = second_row - first_row
    return call, first_row // (CLIPS * stride), first_row % stride, stride


def _bias_of(call: LinearCall, y: Tensor) -> Tensor:
    """What the call gives for an input of zeros."""
    if call.bias is None:
        return torch.zeros_like(y)
    return call.bias[call.numbered(y, call.channel_axis).long()]
