"""Accuracy against time on CASIA-B, from the compact bundled model."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from . import targets
from .scoring import rank1
from .trials import SHORT_CLIPS, Trial, mean_rank1, run, source_model

PAPER = Trial("paper", settings={"lr": 1e-4, **SHORT_CLIPS})
METHODS = {
    "No adaptation": [Trial("direct")],
    "`recipe: paper`, at lr 1e-4 on clips of 8 frames": [PAPER],
    "Cluster Contrast": [Trial("peer")],
    "`recipe: instant`": [Trial("instant")],  # It draws nothing at random.
    "`recipe: fast`": [Trial("fast", seed=seed) for seed in range(3)],
    "`instant` with true identities": [Trial("instant", labels=True)],
    "`fast` with true identities": [Trial("fast", labels=True)],
}


def row(name: str, trials: list[Trial], data: Path) -> dict[str, Any]:
    results = [run(trial, data) for trial in trials]
    seconds = round(np.mean([result["seconds"] for result in results]))
    return {
        "Method": name,
        **dict(zip(results[0]["rank1"], mean_rank1(results).tolist())),
        "CPU seconds": seconds or "",
    }


def centred_row(source: str, data: Path) -> dict[str, Any]:
    centred = rank1(source_model(source, data), targets.load(data, "CASIA-B"), centred=True)
    return {"Method": "Per-view centring, which needs the test set's views", **centred}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    for name, trials in METHODS.items():
        yield {**row(name, trials, data), "Runs": len(trials)}
        if trials[0].method == "direct":
            yield {**centred_row("compact", data), "Runs": 1}
