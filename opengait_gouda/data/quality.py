"""Judging a track: is it one whole person, walking?"""

from __future__ import annotations

import numpy as np


def flaw(silhouettes: np.ndarray, crowded: float = 0.0) -> str | None:
    """Why the track is of no use, as "kind: detail"; None for a good one."""
    if len(silhouettes) > 1 and (silhouettes[1:] == silhouettes[0]).all():
        return "frozen: the body does not move."
    return None
