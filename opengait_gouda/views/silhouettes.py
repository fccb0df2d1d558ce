"""Views from silhouettes alone."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from ..data.masks import HEIGHT, WIDTH, align, to_width
from ..models.bundled import pretrained
from ..models.view_network import ViewNetwork
from .estimate import MIN_STRETCH, Estimate, summarise

STEP = 2
CHUNK = 1024


def silhouette_estimator(device: torch.device) -> Callable[[np.ndarray], Estimate]:
    network = pretrained(ViewNetwork).to(device)

    @torch.no_grad()
    def estimate(sequence: np.ndarray) -> Estimate:
        frames = sequence[::STEP]
        frames = to_width(frames if frames.shape[1] == HEIGHT else align(frames), WIDTH)
        clips = torch.tensor(frames, device=device)
        logits = torch.cat([network(chunk[None].float() / 255)[0] for chunk in clips.split(CHUNK)])
        found = summarise(logits.softmax(-1).cpu().numpy(), STEP)
        # A few frames do not show which way the feet move, however sure the network is.
        seen = min(1.0, len(sequence) / MIN_STRETCH)
        return Estimate(found.view, round(found.confidence * seen, 3), found.stretches)

    return estimate
