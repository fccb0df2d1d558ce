"""Index and plan a target with GREW's shape: python -m tools.bench_scale /tmp/grew-like --subjects 26000

Every sequence is a link to one of a few generated walks, so this measures us and not the disk.
"""

from __future__ import annotations

import os
import pickle
import resource
from pathlib import Path

import typer
import yaml

from opengait_gouda.data.index import scan
from opengait_gouda.data.partition import Partition
from opengait_gouda.data.walkers.scenes import in_the_wild

from .command import gouda
from .sources import NARROW, checkpoint
from .timing import seconds


def main(folder: Path, subjects: int = 26_000) -> None:
    count, folder = subjects * 128 // 26, folder.absolute()
    people = [f"{number:05d}train" for number in range(subjects)]
    if not folder.exists():
        folder.mkdir(parents=True)
        walks = list(in_the_wild(20, seed=0, frames=60))
        for at, walk in enumerate(walks):
            (folder / f"{at}.pkl").write_bytes(pickle.dumps(walk.frames))
        for at in range(count):
            (sequence := folder / "data" / people[at % subjects] / "00" / f"{at:08x}").mkdir(parents=True)
            os.link(folder / f"{at % len(walks)}.pkl", sequence / "frames.pkl")
    (folder / "partition.json").write_text(Partition(people, []).dumps())
    data = {"dataset_name": "GREW", "dataset_root": "data", "dataset_partition": "partition.json"}
    block = {"source_checkpoint": str(checkpoint("bundled")), "output": str(folder / "run")}
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"data_cfg": data, "model_cfg": NARROW["bundled"], "gouda": block})
    )
    index, check = (
        seconds(scan, folder / "data", people, repeats=1),
        seconds(gouda, "check", folder / "config.yaml", repeats=1),
    )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(
        f"{subjects:,} subjects, {count:,} sequences: "
        f"index {index:.1f} s, gouda check {check:.1f} s, peak {peak:,.0f} MB"
    )


if __name__ == "__main__":
    typer.run(main)
