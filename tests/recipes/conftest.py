from functools import cache

import numpy as np
import pytest
import torch

from opengait_gouda.data.walkers.scenes import camera_ring
from opengait_gouda.method.similarity import unit_rows

PEOPLE = 36


@cache
def ring():
    """The demo's cameras, which the bundled model has never seen: 22 people adapt, and 14 are scored."""
    made = list(camera_ring(PEOPLE, seed=5, frames=10))
    return made[: 22 * 22], made[22 * 22 :]


@pytest.fixture
def target():
    train, _ = ring()
    return {
        "sequences": [walk.frames for walk in train],
        "views": [walk.yaw[0] for walk in train],
        "subjects": [walk.name[:3] for walk in train],
    }


def rank1(model):
    """Of the first walk in the second, between different views."""
    _, test = ring()
    with torch.no_grad():
        rows = unit_rows(model.eval()(torch.from_numpy(np.stack([walk.frames for walk in test])) / 255))
    probes, gallery = rows.view(-1, 2, 11, rows.shape[1]).unbind(1)
    hits = torch.einsum("aud,bvd->uvab", probes, gallery).argmax(3) == torch.arange(len(probes))
    return 100 * float(hits.float().mean(2)[~torch.eye(11).bool()].mean())
