"""Runs that are set up to do harm, and what they hand back."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .trials import SHORT_CLIPS, Trial, mean_rank1, run, shown

FEW, SPARSE = "8 people, 25 scored", "2 to 4 sequences"
BRIEF = {"repeats": 2}  # Enough steps to do the harm.
PAPER = {**SHORT_CLIPS, "repeats": 0.5, "checks_per_stage": 1}
RUNS = {
    "lr 0.2": Trial("fast", FEW, settings={**BRIEF, "lr": 0.2}),
    "lr 0.06": Trial("fast", FEW, settings={**BRIEF, "lr": 0.06}),
    "lr 0.02": Trial("fast", FEW, settings={**BRIEF, "lr": 0.02}),
    "weight decay 1,000": Trial("fast", FEW, settings={**BRIEF, "lr": 0.01, "weight_decay": 1e3}),
    "shuffled views": Trial("fast", f"{FEW}, shuffled", settings=BRIEF),
    "sparse, lr 0.2": Trial("fast", SPARSE, settings={"lr": 0.2}),
    "sparse, lr 0.02": Trial("fast", SPARSE, settings={"lr": 0.02}),
    "lr 0.01": Trial("paper", FEW, settings={**PAPER, "lr": 0.01}),
    "lr 0.01, weight decay 1,000": Trial("paper", FEW, settings={**PAPER, "lr": 0.01, "weight_decay": 1e3}),
    "lr 1e-4, shuffled views": Trial("paper", f"{FEW}, shuffled", settings={**PAPER, "lr": 1e-4}),
}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    for name, trial in RUNS.items():
        result = run(trial, data)
        before = mean_rank1([run(Trial("direct", trial.target.removesuffix(", shuffled")), data)])
        yield {
            "Harm": name,
            "Recipe": trial.method,
            "Change in NM / BG / CL": shown(mean_rank1([result]) - before),
            "Verdict names a loss": "yes" if result["summary"]["losses_found"] else "no",
        }
