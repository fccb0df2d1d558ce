"""Ruling out most candidates for a nearest neighbour in bfloat16, so that float32 has few left to decide between."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .similarity import Tile, distances, dot
from .team import Team

# Rounding a, b and their product to bfloat16 moves it by at most three parts in 256 of |a||b| <= (|a|^2 + |b|^2) / 2.
ROUNDING = 3.1 / 256 / 2
FLOAT32 = 1e-5  # Room for the rounding of everything else.
LONE_COST = 100  # A product on its own takes as long as this many in a block.


def worth_screening(tiles: list[Tile], team: Team) -> bool:
    """Screening multiplies everything twice, which pays only with Intel's matrix unit (AMX) and long rows."""
    has_unit = team.device.type == "cpu" and getattr(torch.cpu, "_is_amx_tile_supported", bool)()
    return has_unit and len(tiles) > 4 and tiles[0].rows.shape[1] >= 1536


def screened(tiles: list[Tile], count: int, team: Team, above: float) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """As `distances`, less entries that provably are no sequence's smallest."""
    # Embeddings are mostly their common mean. Without it, the rounding is small beside what tells them apart.
    mean = torch.stack([tile.rows.mean(0) for tile in tiles]).mean(0)
    rough, low, high = [], torch.zeros(count), torch.zeros(count)
    for tile in tiles:
        rest = tile.rows - mean
        rough.append(replace(tile, rows=rest.bfloat16()))
        offset, error = -(rest @ mean) - mean @ mean / 2, ROUNDING * rest.norm(dim=1) ** 2 + FLOAT32
        low[tile.index], high[tile.index] = offset - error, offset + error

    # D[a, b] lies between the rough distance plus low[a] + low[b], and the same plus high[a] + high[b].
    ceiling = torch.full((count,), torch.inf)
    for anchors, candidates, d in distances(rough, team, above):
        ceiling[anchors] = ceiling[anchors].minimum((d + high[candidates]).amin(1))
    ceiling = high - team.max(-ceiling)

    rows = {int(tile.index[0]): tile.rows for tile in tiles}
    for anchors, candidates, d in distances(rough, team, above, mirrored=False):
        d.add_(low[anchors, None]).add_(low[candidates])
        near = d.numpy() < np.maximum(ceiling[anchors, None].numpy(), ceiling[candidates].numpy())
        if near.any():
            block = _where(rows[int(anchors[0])], rows[int(candidates[0])], near)
            yield anchors, candidates, block
            yield candidates, anchors, block.T


def _where(a: Tensor, b: Tensor, wanted: np.ndarray) -> Tensor:
    """D between two sets of rows where it is wanted, and infinite elsewhere."""
    at = torch.from_numpy(np.flatnonzero(wanted))
    if len(at) * LONE_COST > wanted.size:
        return dot(a, b).neg_().add_(1).masked_fill_(torch.from_numpy(~wanted), torch.inf)
    products = [
        a.index_select(0, some // len(b)).mul_(b.index_select(0, some % len(b))).sum(1) for some in at.split(64)
    ]
    return torch.full(wanted.shape, torch.inf).put_(at, 1 - torch.cat(products))
