"""What a few labelled people add to CASIA-B with 2 to 4 sequences of everybody else."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .trials import Trial, mean_rank1, run

SPARSE = "2 to 4 sequences"


def measure(data: Path) -> Iterator[dict[str, Any]]:
    trials = {"None": Trial("fast", SPARSE)}
    for count in (5, 10):
        target = f"{SPARSE}, {count} labelled"
        trials[f"{count}, without their names"] = Trial("fast", target, settings={"labelled": []})
        trials[f"{count}, handed over as `labelled`"] = Trial("fast", target)
    for name, trial in trials.items():
        result = run(trial, data, every_checkpoint=name == "None")
        yield {"People with all of their walks": name, **dict(zip(result["rank1"], mean_rank1([result]).tolist()))}
