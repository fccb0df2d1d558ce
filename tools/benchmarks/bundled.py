"""The two bundled gait models, as they come and after the instant recipe."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .robustness import SPLITS
from .trials import Trial, mean_rank1, run, shown

TARGETS = {"CASIA-B": 1, "PsyMo": SPLITS, "CASIA-C": SPLITS}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    for target, splits in TARGETS.items():
        for source in ("wide", "compact"):
            row = {"Target": target, "Model": source}
            for method in ("direct", "instant"):
                results = [run(Trial(method, target, source, split), data) for split in range(splits)]
                row[method.capitalize()] = shown(mean_rank1(results))
            yield row
