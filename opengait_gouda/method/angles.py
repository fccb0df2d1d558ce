"""Viewing angles, in degrees on a circle."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

BIN = 18  # Degrees: CASIA-B's spacing, and about the error of an estimated view.
Angles = TypeVar("Angles", Tensor, np.ndarray, float)


def view_gap(a: Angles, b: Angles) -> Angles:
    """|v_a - v_j| the short way round: 355 and 5 are 10 degrees apart."""
    gap = abs(a - b) % 360
    # Arithmetic that leaves gaps under 180 untouched, so that strict thresholds see the exact difference.
    return gap + (gap > 180) * (360 - 2 * gap)


def view_bins(views: Tensor) -> Tensor:
    """The nearest multiple of BIN, as a number."""
    return (views / BIN).round().long() % (360 // BIN)


def widest_gap(views: Tensor) -> float:
    """The largest gap between two views. The one farthest from a view lies next to its opposite."""
    ordered = views.sort().values
    after_opposite = torch.searchsorted(ordered, (ordered + 180) % 360)
    neighbours = torch.stack([after_opposite, after_opposite - 1]) % len(views)
    return float(view_gap(ordered, ordered[neighbours]).max())
