"""Error and speed of the view sources: python -m tools.bench_views CASIA-B-pkl GaitGraph/data/semantic_data"""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import typer

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.index import scan
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.method.angles import view_gap
from opengait_gouda.views.sources import ViewSource

from .experiments import SPLITS, casia


def psymo_view(name: str) -> float:
    """Names are id_camera_direction_run_variation."""
    _, camera, direction, *_ = name.split("_")
    return int(camera) + 180 * (direction == "0")


def row(title: str, source: ViewSource, sequences: Sequences, truth: list[float]) -> None:
    began = time.perf_counter()
    found = source.views(sequences, ProcessGroup(device=best_device()))
    speed = len(found) / (time.perf_counter() - began)
    error = np.nan_to_num(view_gap(np.array([estimate.view for estimate in found]), np.array(truth)), nan=180)
    left_out = np.mean([not estimate.usable(0.5) for estimate in found])
    print(
        f"| {title} | {len(found):,} | {np.median(error):.1f} | {np.mean(error <= 18):.1%} | "
        f"{left_out:.1%} | {speed:,.0f} |"
    )
    print("  signed median by view:", {
        view: round(float(np.nanmedian([(e.view - view + 180) % 360 - 180 for e, t in zip(found, truth) if t == view])))
        for view in sorted(set(truth))
    })  # fmt: skip


def main(casia_b: Path, psymo: Path) -> None:
    keep_freed_memory()
    test = casia(casia_b, SPLITS["test"][1])
    row(
        "silhouettes, CASIA-B 075-124",
        ViewSource("silhouettes"),
        test,
        [int(name[-3:]) for name in test.names],
    )
    masks = Sequences(scan(psymo / "silhouettes", list("56789")))
    truth = [psymo_view(name) for name in masks.names]
    row("silhouettes, PsyMo 5-9", ViewSource("silhouettes"), masks, truth)
    row("keypoints, PsyMo 5-9", ViewSource("keypoints", poses=psymo / "skeletons"), masks, truth)


if __name__ == "__main__":
    typer.run(main)
