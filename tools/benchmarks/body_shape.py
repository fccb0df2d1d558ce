"""A narrowed GaitPart with and without the body-shape branch, through OpenGait's own training loop."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opengait_gouda.body_shape.priors import read_priors, write_betas
from opengait_gouda.data.partition import Partition
from opengait_gouda.data.walkers.body import SHAPE, new_person
from opengait_gouda.data.walkers.scenes import any_camera, walk

from ..training.sources import NARROW
from .host import in_fresh_process, loaded_model, main_py

TRAIN, TEST = 400, 50  # People.
STEPS, SEEDS = 600, 3
VIEWS = range(0, 181, 18)
CONDITIONS = ("NM", "BG", "CL")
FRAMES = 8
PRIOR_NOISE = 0.3  # Of a shape's spread over people.


def measure(data: Path) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        truth = generate(folder, TRAIN, TEST)
        for protocol, branch in product(("Cross-view", "Novel-view"), ("Without", "With")):
            blocks: dict[str, Any] = {"novel_view": {}} if protocol == "Novel-view" else {}
            if branch == "With":
                blocks["body_shape"] = {"priors": str(folder / "priors.csv"), "export": "shapes.csv"}
            runs = [in_fresh_process(train, folder, blocks, seed, STEPS) for seed in range(SEEDS)]
            scores = np.array([rank1 for rank1, _ in runs])
            row = {"Protocol": protocol, "Branch": branch, **dict(zip(CONDITIONS, scores.mean(0).tolist()))}
            row["Mean of each seed"] = ", ".join(f"{mean:.1f}" for mean in scores.mean(1))
            if (protocol, branch) == ("Cross-view", "With"):
                correlations = np.mean([_correlations(inferred, truth) for _, inferred in runs], axis=0)
                ranked = sorted(zip(correlations, SHAPE), reverse=True)
                row["Correlation with the true shape"] = ", ".join(f"{name} {value:.2f}" for value, name in ranked)
            yield row


def generate(folder: Path, train_people: int, test_people: int) -> dict[str, np.ndarray]:
    """CASIA-B's layout, and each sequence's true shape. Half of the training sequences get it as a noisy prior."""
    truth, priors = {}, {}
    people = [f"{number:03d}" for number in range(train_people + test_people)]
    for number, subject in enumerate(people):
        rng = np.random.default_rng([7, number])
        person, training = new_person(rng), number < train_people
        for view in VIEWS:
            kinds = ["nm-01", "nm-05", "bg-01", "cl-01"]
            for kind in [rng.choice(["nm-01", "nm-01", "bg-01", "cl-01"])] if training else kinds:
                name = f"{subject}/{kind}/{view:03d}"
                frames = walk(person, np.arange(FRAMES) * 3.5, np.full(FRAMES, view), kind[:2], any_camera(rng), rng)
                (folder / "data" / name).mkdir(parents=True)
                (folder / "data" / name / "frames.pkl").write_bytes(pickle.dumps(frames))
                truth[name] = person[: len(SHAPE)]
                if training and rng.random() < 0.5:
                    priors[name] = truth[name] + rng.normal(0, PRIOR_NOISE, len(SHAPE))
    (folder / "partition.json").write_text(Partition(people[:train_people], people[train_people:]).dumps())
    write_betas(folder / "priors.csv", list(priors), np.stack(list(priors.values())))
    return truth


def train(folder: Path, blocks: dict[str, Any], seed: int, steps: int) -> tuple[list[float], dict[str, np.ndarray]]:
    """Rank-1 in each condition by OpenGait's evaluator, and the shapes that the branch infers."""
    paths = {"dataset_root": str(folder / "data"), "dataset_partition": str(folder / "partition.json")}
    sampler = {"batch_size": [8, 4], "frames_num_fixed": 6, "frames_skip_num": 0, "sample_type": "fixed_ordered"}
    cfgs = {
        "data_cfg": {**paths, "num_workers": 0},
        "model_cfg": NARROW["GaitPart"],
        "optimizer_cfg": {"solver": "Adam", "lr": 3e-3, "weight_decay": 0},
        "scheduler_cfg": {"scheduler": "CosineAnnealingLR", "T_max": steps},
        "trainer_cfg": {"enable_float16": False, "total_iter": steps, "save_iter": steps, "sampler": sampler},
        "evaluator_cfg": {"restore_hint": steps, "metric": "cos", "sampler": {"batch_size": 1}},
        **blocks,
    }
    main_py(cfgs, seed=seed)
    model = loaded_model(training=False)
    with torch.no_grad():
        scores = type(model).run_test(model)
    inferred = read_priors(Path("shapes.csv"), len(SHAPE)) if "body_shape" in blocks else {}
    return [float(scores[f"scalar/test_accuracy/{condition}@R1"]) for condition in CONDITIONS], inferred


def _correlations(inferred: dict[str, np.ndarray], truth: dict[str, np.ndarray]) -> list[float]:
    ours, true = np.stack(list(inferred.values())), np.stack([truth[name] for name in inferred])
    return [np.corrcoef(a, b)[0, 1] for a, b in zip(ours.T, true.T)]
