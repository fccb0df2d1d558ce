"""Everything that needs a GPU, from generated data: its tests, speed, memory, and `fast` on a stock GaitBase."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from opengait_gouda.engine.run_folder import SUMMARY, RunFolder
from opengait_gouda.plugin.checkout import find_checkout

from . import batch_memory, speed
from .host import in_fresh_process, main_py, save_random_source
from .results import ROOT
from .stock_configs import stock, write_walks

GAITBASE = "gaitbase/gaitbase_da_casiab.yaml"
PEOPLE, FRAMES = 40, 40  # 480 walks, which take about a minute to generate.


def measure(data: Path) -> Iterator[dict[str, Any]]:
    if not torch.cuda.is_available():
        sys.exit("This suite needs a GPU.")
    began = time.perf_counter()
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/test_gpu.py"], cwd=ROOT, check=False)
    yield {"What": "tests/test_gpu.py", "Result": "failed" if tests.returncode else "passed"}
    yield {"What": "fast on GaitBase", "Result": _in_words(in_fresh_process(adapt, stock(find_checkout(), GAITBASE)))}
    for model in ("GaitBase", "DeepGaitV2"):
        found = in_fresh_process(batch_memory.step, batch_memory.CONFIGS[model], True)
        yield {"What": f"The paper's batch, {model}", "Result": _in_words(found)}
    for row in speed.measure(data):
        yield {"What": f"Speed, {row.pop('Model')}", "Result": _in_words(row)}
    yield {"What": "All of this", "Result": f"{time.perf_counter() - began:.0f} s"}


def adapt(cfgs: dict[str, Any], people: int = PEOPLE, frames: int = FRAMES) -> dict[str, Any]:
    """The default recipe, through main.py. The source's weights are random."""
    cfgs = {**cfgs, "data_cfg": write_walks(Path.cwd(), people, frames)}
    cfgs["gouda"] = {**save_random_source(cfgs), "output": "run"}
    main_py(cfgs)
    summary = RunFolder(Path("run")).read_json(SUMMARY)
    return {
        "Sequences": summary["target"]["sequences"],
        "Iterations": summary["iterations"],
        "Seconds": summary["seconds"],
        "Peak on the GPU, GB": torch.cuda.max_memory_reserved() / 2**30,
    }


def _in_words(row: dict[str, Any]) -> str:
    return "; ".join(f"{key}: {round(value, 1) if isinstance(value, float) else value}" for key, value in row.items())
