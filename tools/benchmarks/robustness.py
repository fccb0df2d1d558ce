"""The default recipe with its defaults, over sources and targets, beside direct testing and release 0.2.0."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .trials import Trial, mean_rank1, run, shown

SPLITS = 3
# Source, target, and how many seeds or splits.
ROWS = [
    ("compact", "CASIA-B", 1),
    ("compact", "20 people", 1),
    ("compact x0.1", "20 people", 1),
    ("compact x10", "20 people", 1),
    ("compact", "20 people, silhouettes", 1),
    ("compact", "8 people", 1),
    ("compact", "2 to 4 sequences", SPLITS),
    ("compact", "PsyMo", SPLITS),
    ("compact", "CASIA-C", SPLITS),
    ("compact", "generated, silhouettes", 1),
    ("strong", "CASIA-B", 1),
    ("strong", "PsyMo", SPLITS),
    ("strong", "CASIA-C", SPLITS),
    ("GaitSet", "20 people, 15 scored", 1),
    ("GaitPart", "20 people, 15 scored", 1),
    ("GaitGL", "20 people, 15 scored", 1),
    ("GaitBase", "20 people, 15 scored", 1),
    ("stock GaitSet", "4 people, 6 scored", 1),
]


def row(data: Path, source: str, target: str, seeds: int) -> dict[str, Any]:
    def results(method: str) -> list[dict[str, Any]]:
        return [run(Trial(method, target, source, seed), data, every_checkpoint=True) for seed in range(seeds)]

    direct, fast, released = results("direct"), results("fast"), results("0.2.0")
    before, after = mean_rank1(direct), mean_rank1(fast)
    return {
        "Source": source,
        "Target": target,
        "Direct": shown(before),
        "Fast": shown(after),
        "Gain": round(float(np.mean(after - before)), 1),
        "0.2.0's gain": round(float(np.mean(mean_rank1(released) - before)), 1),
        "Worst condition": round(float(np.min(after - before)), 1),
        "Behind its best checkpoint": round(float(np.mean([result["best"] for result in fast]) - after.mean()), 1),
    }


def measure(data: Path) -> Iterator[dict[str, Any]]:
    rows = []
    for each in ROWS:
        rows.append(row(data, *each))
        yield rows[-1]
    yield {"Source": "Mean", **{key: float(np.mean([each[key] for each in rows])) for key in ("Gain", "0.2.0's gain")}}
