"""Error and speed of the view sources, on people whom nothing was tuned on."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from opengait_gouda.compute.devices import best_device
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.method.angles import view_gap
from opengait_gouda.views.sources import ViewSource

from .real_sets import nominal_view, untuned, whole_set

MIN_CONFIDENCE = 0.5


def measure(data: Path) -> Iterator[dict]:
    for source, name in (("silhouettes", "CASIA-B"), ("silhouettes", "PsyMo"), ("keypoints", "PsyMo")):
        everyone = whole_set(data, name)
        sequences = everyone.select(untuned(everyone, name))
        began = time.process_time()
        found = ViewSource(source, poses=data / "PsyMo/skeletons").views(sequences, ProcessGroup(device=best_device()))
        seconds = time.process_time() - began
        truth = np.array([nominal_view(name, sequence) for sequence in sequences.names])
        errors = np.nan_to_num(view_gap(np.array([estimate.view for estimate in found]), truth), nan=180)
        yield {
            "Source and data": f"`{source}`, {name}",
            "Sequences": len(found),
            "Median error": float(np.median(errors)),
            "Within 18 degrees, %": 100 * float(np.mean(errors <= 18)),
            "Left out, %": 100 * float(np.mean([not estimate.usable(MIN_CONFIDENCE) for estimate in found])),
            "Sequences a CPU second": round(len(found) / seconds),
        }
