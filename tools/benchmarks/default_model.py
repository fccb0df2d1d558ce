"""The default model on CASIA-B, through the commands that a user types, beside the published figures."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .casia_b import PAPER, centred_row, row
from .trials import Trial

CORES = 2
# Habib et al., Table 1: GaitGL, from OU-MVLP to CASIA-B.
PUBLISHED = {"no adaptation": (81.7, 71.5, 28.8), "GOUDA": (92.8, 80.9, 44.6)}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    yield row("No adaptation", [Trial("direct", source="wide")], data)
    yield centred_row("wide", data)
    yield row("`recipe: instant`", [Trial("instant", source="wide")], data)
    yield {"Method": "**`gouda init` and `gouda run`**", **by_commands(data)}
    yield {"Method": "The same, with views from silhouettes", **by_commands(data, "--views", "silhouettes")}
    yield row("`instant` with true identities", [Trial("instant", source="wide", labels=True)], data)
    yield row("`recipe: paper` on the compact model, at lr 1e-4 on 8 frames (its own: 1e-5, 30)", [PAPER], data)
    for name, figures in PUBLISHED.items():
        yield {"Method": f"Published, GaitGL from OU-MVLP: {name}", **dict(zip(("NM", "BG", "CL"), figures))}


def by_commands(data: Path, *options: str) -> dict[str, Any]:
    """The time is that of `init` and `run`, with Python's start-up and the reading of files."""
    with tempfile.TemporaryDirectory() as scratch:

        def gouda(*words: object) -> bytes:
            line = [sys.executable, "-m", "opengait_gouda", *map(str, words)]
            return subprocess.check_output(line, cwd=scratch, env={**os.environ, "OMP_NUM_THREADS": str(CORES)})

        began = time.perf_counter()
        gouda("init", "--data", data / "CASIA-B-pkl", *options, "--out", "mine.yaml")
        gouda("run", "mine.yaml")
        seconds = round(time.perf_counter() - began)
        conditions = json.loads(gouda("evaluate", "runs/mine", "--protocol", "casia-b", "--json"))["conditions"]
    rank1 = {name: scores["adapted"]["rank1"] for name, scores in conditions.items() if name != "mean"}
    return {**rank1, f"Seconds on {CORES} cores": seconds}
