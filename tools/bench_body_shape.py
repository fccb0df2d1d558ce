"""A narrowed GaitPart with and without the body-shape branch, through OpenGait's own training loop.

python -m tools.bench_body_shape runs/body-shape --casia-b CASIA-B-pkl
"""

from __future__ import annotations

import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any, Optional

import numpy as np
import typer
import yaml

from opengait_gouda.body_shape.priors import read_priors, write_betas
from opengait_gouda.data.partition import Partition, split
from opengait_gouda.data.walkers.body import SHAPE, new_person
from opengait_gouda.data.walkers.scenes import any_camera, walk
from opengait_gouda.files import write_atomic
from opengait_gouda.plugin.checkout import MAIN, find_checkout
from opengait_gouda.plugin.launch import loopback

from .command import gouda
from .experiments import CLIPS
from .results import Results
from .sources import NARROW

TRAIN, TEST = 400, 50
VIEWS = range(0, 181, 18)


def generate(folder: Path) -> None:
    """CASIA-B's layout. Half of the training sequences have a prior, which is the true shape with some noise."""
    truth, priors = {}, {}
    for number in range(TRAIN + TEST):
        rng = np.random.default_rng([7, number])
        person, training = new_person(rng), number < TRAIN
        for view in VIEWS:
            kinds = (
                [rng.choice(["nm-01", "nm-01", "bg-01", "cl-01"])] if training else ["nm-01", "nm-05", "bg-01", "cl-01"]
            )
            for kind in kinds:
                name = f"{number:03d}/{kind}/{view:03d}"
                frames = walk(person, np.arange(8) * 3.5, np.full(8, view), kind[:2], any_camera(rng), rng)
                (folder / "data" / name).mkdir(parents=True, exist_ok=True)
                (folder / "data" / name / "frames.pkl").write_bytes(pickle.dumps(frames))
                truth[name] = person[: len(SHAPE)]
                if training and rng.random() < 0.5:
                    priors[name] = truth[name] + rng.normal(0, 0.3, len(SHAPE))
    people = [f"{number:03d}" for number in range(TRAIN + TEST)]
    write_atomic(folder / "partition.json", Partition(people[:TRAIN], people[TRAIN:]).dumps())
    for name, table in (("priors", priors), ("truth", truth)):
        write_betas(folder / f"{name}.csv", list(table), np.stack(list(table.values())))


def train(folder: Path, name: str, blocks: dict[str, Any], seed: int, steps: int) -> dict[str, Any]:
    engine = {"save_name": name, "enable_float16": False}
    sampler = {"batch_size": [8, 4], "frames_num_fixed": 6, "frames_skip_num": 0, "sample_type": "fixed_ordered"}
    config = {
        "data_cfg": {
            "dataset_root": str(folder / "data"),
            "dataset_partition": str(folder / "partition.json"),
            "num_workers": 0,
        },
        "model_cfg": NARROW["GaitPart"],
        "optimizer_cfg": {"solver": "Adam", "lr": 3e-3, "weight_decay": 0},
        "scheduler_cfg": {"scheduler": "CosineAnnealingLR", "T_max": steps},
        "trainer_cfg": {**engine, "total_iter": steps, "save_iter": steps, "sampler": sampler},
        "evaluator_cfg": {**engine, "restore_hint": steps, "metric": "cos", "sampler": {"batch_size": 1}},
        **blocks,
    }
    write_atomic(folder / f"{name}.yaml", yaml.safe_dump(config))
    for phase in ("train", "test"):
        script = [Path(__file__).with_name("seeded.py"), seed, find_checkout() / MAIN]
        line = [sys.executable, "-m", "torch.distributed.run", *loopback(), *script, "--cfgs", f"{name}.yaml"]
        done = subprocess.run([*map(str, line), "--phase", phase], cwd=folder, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(done.stderr)
    result: dict[str, Any] = {"rank1": [float(value) for value in re.findall(r"@R1: ([\d.]+)%", done.stderr)]}
    if "body_shape" in blocks:
        inferred, truth = (read_priors(folder / table, len(SHAPE)) for table in (f"{name}.csv", "truth.csv"))
        ours, true = np.stack(list(inferred.values())), np.stack([truth[sequence] for sequence in inferred])
        result["correlation"] = [float(np.corrcoef(a, b)[0, 1]) for a, b in zip(ours.T, true.T)]
    return result


def adapt(folder: Path, name: str, blocks: dict[str, Any], root: Path) -> dict[str, Any]:
    write_atomic(folder / "casia.json", split([f"{number:03d}" for number in range(1, 125)]).dumps())
    config = {
        "data_cfg": {"dataset_name": "CASIA-B", "dataset_root": str(root), "dataset_partition": "casia.json"},
        "model_cfg": NARROW["GaitPart"],
        "evaluator_cfg": {"sampler": {"frames_all_limit": 30}},
        "gouda": {
            "source_checkpoint": str(next(folder.glob(f"output/*/*/{name}/checkpoints/*.pt"))),
            "recipe": "fast",
            "output": f"{folder / name}-adapted",
            **CLIPS,
        },
        **blocks,
    }
    write_atomic(path := folder / f"{name}-adapted.yaml", yaml.safe_dump(config))
    gouda("run", path)
    return gouda("evaluate", path)["conditions"]


def main(folder: Path, steps: int = 600, seeds: int = 3, casia_b: Optional[Path] = None) -> None:
    folder = folder.absolute()
    if not (folder / "truth.csv").exists():
        generate(folder)
    if not (folder / "configs").exists():  # main.py runs here, and looks for its defaults here.
        (folder / "configs").symlink_to(find_checkout() / "configs")
    results = Results(folder / "results.jsonl")
    for protocol in ("cross-view", "novel-view"):
        for branch in ("without", "with"):
            runs = []
            for seed in range(seeds):
                name, blocks = f"{protocol}-{branch}-{seed}", {"novel_view": {}} if protocol == "novel-view" else {}
                if branch == "with":
                    blocks["body_shape"] = {"priors": "priors.csv", "export": f"{folder / name}.csv"}
                runs.append(results.ensure(name, partial(train, folder, name, blocks, seed, steps)))
                if casia_b and protocol == "cross-view" and not seed:
                    scores = results.ensure(f"{name}-adapted", partial(adapt, folder, name, blocks, casia_b.absolute()))
                    print(f"CASIA-B, {branch}:", {k: [round(v[m]["rank1"], 1) for m in v] for k, v in scores.items()})
            scores = np.array([run["rank1"] for run in runs])
            print(
                f"{protocol}, {branch}: NM, BG, CL {scores.mean(0).round(1)}; mean by seed {scores.mean(1).round(1)}",
                flush=True,
            )
            if branch == "with":
                print(
                    "  correlation:",
                    dict(zip(SHAPE, np.mean([run["correlation"] for run in runs], 0).round(2).tolist())),
                )


if __name__ == "__main__":
    typer.run(main)
