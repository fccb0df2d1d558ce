"""Viewing angles, in degrees on a circle."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
from torch import Tensor

BIN = 18  # Degrees.
Angles = TypeVar("Angles", Tensor, np.ndarray, float)


def view_gap(a: Angles, b: Angles) -> Angles:
    """|v_a - v_j| the short way round: 355 and 5 are 10 degrees apart."""
    gap = abs(a - b) % 360
    # Arithmetic that leaves gaps under 180 untouched, so that strict thresholds see the exact difference.
    return gap + (gap > 180) * (360 - 2 * gap)


def view_bins(views: Tensor) -> Tensor:
    """The nearest multiple of BIN, as a number."""
    return (views / BIN).round().long() % (360 // BIN)
