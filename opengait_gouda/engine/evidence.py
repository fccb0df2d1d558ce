"""What a run keeps for its report, so that the report needs neither the data nor the model."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..method.similarity import dot, unit_rows
from .recipe import Mined
from .target import Target

POINTS = 1500
DIMENSIONS = 48
EXAMPLES = 6


def sketch(embeddings: Tensor) -> Tensor:
    """The leading principal components of the first few embeddings, which come in no meaningful order."""
    rows = unit_rows(embeddings[:POINTS])
    rows -= rows.mean(0)
    values, vectors = torch.linalg.eigh(dot(rows, rows))
    return (vectors * values.clamp(min=0).sqrt()).flip(1)[:, :DIMENSIONS].clone()


def portrait(frames: np.ndarray) -> Tensor:
    return torch.from_numpy(frames[len(frames) // 2].copy())


def examples(
    target: Target, mined: list[Mined], sketches: dict[str, Tensor], losses: dict[str, list[float]]
) -> dict[str, Any]:
    last = next((stage for stage in reversed(mined) if len(stage["anchor"])), mined[0])
    rows = np.linspace(0, len(last["anchor"]) - 1, min(EXAMPLES, len(last["anchor"]))).astype(int)
    shown = {role: last[role][rows] for role in ("anchor", "positive", "negative") if role in last}
    return {
        "names": target.train.names,
        "views": target.train.views,
        "mined": mined,
        "losses": losses,
        "sketches": sketches,
        "sketch_views": target.held_out.views[:POINTS].clone(),
        "examples": shown,
        "portraits": {role: [portrait(target.train[at]) for at in index.tolist()] for role, index in shown.items()},
    }
