"""What `gouda check` foretells, beside the time and peak memory of the commands themselves."""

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

import yaml

from opengait_gouda.data.partition import Partition
from opengait_gouda.plugin.checkout import find_checkout
from opengait_gouda.plugin.stored_config import bundled_config

from .host import in_fresh_process, save_random_source
from .stock_configs import stock, write_walks

FEW_STEPS = {
    "recipe": "paper",
    "curriculum": [10],
    "repeats": 2,
    "batch_triplets": 4,
    "checks_per_stage": 1,
    "margin": 2,
}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        people = [f"{number:03d}" for number in range(1, 16)]
        (folder / "casia.json").write_text(Partition(people[:10], people[10:]).dumps())
        casia = {
            "dataset_name": "CASIA-B",
            "dataset_root": str(data / "CASIA-B-pkl"),
            "dataset_partition": str(folder / "casia.json"),
        }
        bundled = {**bundled_config(), "data_cfg": casia}
        yield from _compared("Bundled, instant, 1,100 sequences", bundled, {"recipe": "instant"}, folder / "bundled")

        gaitset = stock(find_checkout(), "gaitset/gaitset.yaml")
        gaitset["data_cfg"] = write_walks(folder, people=5, frames=12)
        gaitset["gouda"] = in_fresh_process(save_random_source, gaitset, str(folder / "source.pt"))
        yield from _compared("GaitSet, paper, two steps of 16 clips", gaitset, FEW_STEPS, folder / "gaitset")

        gaitgl = stock(find_checkout(), "gaitgl/gaitgl_GREW.yaml")
        gaitgl["gouda"] = in_fresh_process(save_random_source, gaitgl, str(folder / "source.pt"))
        gaitgl["data_cfg"] = gaitset["data_cfg"]
        steps = {**FEW_STEPS, "repeats": 0.5, "clip_frames": 30}
        yield from _compared("GaitGL from GREW, paper, a step of 16 clips", gaitgl, steps, folder / "gaitgl")


def _compared(case: str, cfgs: dict[str, Any], block: dict[str, Any], run: Path) -> Iterator[dict[str, Any]]:
    config = run.with_suffix(".yaml")
    config.write_text(yaml.safe_dump({**cfgs, "gouda": {**cfgs["gouda"], **block, "output": str(run)}}))
    plan = _gouda("check", config)[0]
    for command in ("run", "evaluate"):
        _, seconds, peak = in_fresh_process(_gouda, command, config)  # A child's peak begins at its parent's.
        row = {"Case": case, "Command": command, "Foretold, GB": f"{plan['memory'][command]['host_gb']:.2f}"}
        times = {"Foretold, s": plan["seconds"], "Took, s": round(seconds)} if command == "run" else {}
        yield {**row, "Peak, GB": f"{peak:.2f}", **times}


def _gouda(command: str, config: Path) -> tuple[dict[str, Any], float, float]:
    """Its result, its seconds, and the peak gigabytes of its largest process."""
    began, line = time.perf_counter(), [sys.executable, "-m", "opengait_gouda", command, str(config), "--json"]
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}  # Not into the checkout.
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=environment) as process:
        result = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    return result, time.perf_counter() - began, usage.ru_maxrss / 2**20
