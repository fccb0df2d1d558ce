"""One measured adaptation: a source, a target, a method and a seed."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opengait_gouda import adapt
from opengait_gouda.compute.devices import best_device
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.clips import Clips
from opengait_gouda.data.index import scan
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.data.walkers.scenes import Walk, in_the_wild
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.target import whole
from opengait_gouda.evaluation.metrics import retrieve
from opengait_gouda.evaluation.protocols import Protocol, make_protocol
from opengait_gouda.models.bundled import pretrained
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.views.estimate import Estimate
from opengait_gouda.views.sources import ViewSource

from . import baselines
from .training import CACHE

# Every method gets the same clips, and is scored on the same frames.
CLIPS = {"clip_frames": 8, "frame_step": 3, "embed_frames": 16}
SCORED = Clips(24, 3)
# Subjects that adapt, and subjects that are scored. Settings are chosen on "tune" alone.
SPLITS = {"test": ((1, 74), (75, 124)), "tune": ((1, 44), (45, 74)), "small": ((1, 20), (75, 124))}


@dataclass(frozen=True)
class Experiment:
    method: str  # direct, paper, fast, or one of the baselines.
    target: str = "test"  # A split, "few" or "single" (of test), or "wild".
    source: str = "bundled"  # Or "strong".
    views: str = "true"  # Or silhouettes, unsplit (silhouettes with no stretches) or shuffled.
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


@dataclass(frozen=True)
class Data:
    train: Sequences
    views: list[Estimate]
    test: Sequences
    protocol: Protocol


def casia(root: Path, span: tuple[int, int]) -> Sequences:
    return Sequences(scan(root, [f"{number:03d}" for number in range(span[0], span[1] + 1)]))


def thinned(sequences: Sequences, least: int, most: int) -> Sequences:
    """A few sequences of each person, each from a different walk and a random camera."""
    rng, walks = np.random.default_rng(0), {}
    for entry in sequences.items:
        walks.setdefault(entry.subject, {}).setdefault(entry.name.split("/")[1], []).append(entry)
    chosen = [
        takes[kind][rng.integers(len(takes[kind]))]
        for takes in walks.values()
        for kind in rng.permutation(list(takes))[: rng.integers(least, most + 1)]
    ]
    return Sequences(chosen)


def generated(walks: Sequence[Walk]) -> tuple[Sequences, list[Estimate]]:
    views = [Estimate(float(walk.yaw[len(walk.yaw) // 2]), 1.0) for walk in walks]
    return Sequences([walk.frames for walk in walks], [walk.name for walk in walks]), views


@lru_cache(maxsize=1)
def load(root: Path, target: str) -> Data:
    if target == "wild":
        train, views = generated(list(in_the_wild(2000, seed=1, turning=0.5, frames=56)))
        test, known = generated(list(in_the_wild(400, seed=2, turning=0, frames=40)))
        return Data(train, views, test, make_protocol(test.names, lambda: [found.view for found in known]))
    train, test = (casia(root, span) for span in SPLITS.get(target, SPLITS["test"]))
    if target in ("few", "single"):
        train = thinned(train, *((2, 4) if target == "few" else (1, 1)))
    return Data(train, ViewSource("folders").views(train, ProcessGroup()), test, make_protocol(test.names, list))


@lru_cache(maxsize=1)
def estimated(root: Path, target: str) -> list[Estimate]:
    return ViewSource("silhouettes").views(load(root, target).train, ProcessGroup(device=best_device()))


def source_model(name: str, root: Path) -> SetNetwork:
    """The strong source is the bundled model, trained further on the labels of subjects that "small" leaves unused."""
    model, strong = pretrained(SetNetwork).to(best_device()), CACHE / "strong"
    if name == "strong":
        labelled = casia(root, (21, 74))
        adapt(
            model,
            labelled,
            "folders",
            output=strong,
            recipe="fast",
            recipe_class=baselines.TrueIdentities,
            repeats=4,
            **CLIPS,
        )
    return model


def embed(model: torch.nn.Module, sequences: Sequences) -> torch.Tensor:
    encoder = Encoder(model, ProcessGroup(device=best_device()), precision="auto", workers=0)
    encoder.lay_out(channels_last=True)
    return encoder.embed(whole(sequences, np.array([len(sequences[at]) for at in range(len(sequences))])), SCORED)


def rank1(embeddings: torch.Tensor, protocol: Protocol) -> dict[str, float]:
    return {name: round(found.figures()["rank1"], 2) for name, found in retrieve(embeddings, protocol).items()}


@lru_cache(maxsize=1)
def direct(root: Path, target: str, source: str) -> dict[str, float]:
    data = load(root, target)
    return rank1(embed(source_model(source, root), data.test), data.protocol)


def measure(experiment: Experiment, root: Path, curve: bool = False) -> dict[str, Any]:
    """Rank-1 of what the method hands back, and the wall time of all that it did. `curve` also scores each stage."""
    data, model = load(root, experiment.target), source_model(experiment.source, root)
    views, source = data.views, deepcopy(model.state_dict())
    if experiment.views == "shuffled":
        views = [views[at] for at in np.random.default_rng(experiment.seed).permutation(len(views))]
    elif experiment.views != "true":
        views = [
            found if experiment.views == "silhouettes" else replace(found, stretches=())
            for found in estimated(root, experiment.target)
        ]
    result: dict[str, Any] = {"seconds": 0.0}
    began = time.perf_counter()
    if experiment.method == "batch-norm":
        baselines.reestimate_batch_norm(model, data.train)
        result["seconds"] = time.perf_counter() - began
    elif experiment.method not in ("direct", "centring"):
        recipe, recipe_class = baselines.RECIPES[experiment.method]
        settings = {**CLIPS, "recipe": recipe, "seed": experiment.seed, **experiment.settings}
        stages: list[tuple[float, dict[str, torch.Tensor]]] = []

        last: dict[str, torch.Tensor] = {}

        def log(line: str) -> None:
            if line.startswith("Stage") and not line.startswith("Stage 1 "):
                stages.append((time.perf_counter() - began, deepcopy(model.state_dict())))
            if line.startswith("Iteration"):
                last.update(deepcopy(model.state_dict()))

        summary = adapt(model, data.train, views, workers=0, log=log, recipe_class=recipe_class, **settings)
        result = {key: summary[key] for key in ("iterations", "selected_iteration", "reason", "checks", "target")}
        result["seconds"] = time.perf_counter() - began
        if experiment.method == "nearest":  # It has no stopping criterion, and ours would keep the source.
            model.load_state_dict(last)
            result["selected_iteration"] = result["iterations"]
        for seconds, weights in stages if curve else ():
            (earlier := source_model("bundled", root)).load_state_dict(weights)
            result.setdefault("curve", []).append([seconds, rank1(embed(earlier, data.test), data.protocol)])
    unchanged = all(torch.equal(value, source[name]) for name, value in model.state_dict().items())
    if unchanged and experiment.method != "centring":
        return {**result, "rank1": direct(root, experiment.target, experiment.source)}
    embeddings = embed(model, data.test)
    if experiment.method == "centring":
        embeddings = baselines.centred(embeddings, data.protocol.views)
    return {**result, "rank1": rank1(embeddings, data.protocol)}
