"""One measured adaptation: a source, a target, a method and a seed. Finished ones are kept, so suites resume."""

from __future__ import annotations

import importlib.util
import io
import subprocess
import sys
import tarfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from opengait_gouda.compute.devices import best_device
from opengait_gouda.models.bundled import pretrained
from opengait_gouda.models.set_network import SetNetwork

from ..training import sources
from ..training.supervised import CACHE
from . import targets
from .results import ROOT

RELEASED = "1247c0a"  # 0.2.0
# The clips of the README's paper-recipe run, which 0.2.0's benchmarks gave both of its recipes on a CPU.
SHORT_CLIPS = {"clip_frames": 8, "frame_step": 3, "embed_frames": 16}


@dataclass(frozen=True)
class Trial:
    method: str  # A recipe's name, or "0.2.0" for that release's fast recipe.
    target: str = "CASIA-B"
    source: str = "bundled"
    seed: int = 0  # It also picks the split, where a target has several.
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return " ".join([self.method, self.target, self.source, str(self.seed), *map(str, self.settings.items())])


def source_model(name: str, data: Path) -> nn.Module:
    if name == "strong":
        labelled = targets.load(data, "labelled source").train
        return sources.strong(labelled.frames, labelled.subjects)
    if name.startswith("bundled"):
        model = pretrained(SetNetwork) if name == "bundled" else sources.rescaled(float(name.partition(" x")[2]))
        return model.to(best_device())
    return sources.backbone(name)


def released() -> ModuleType:
    """The package as it was released, from the repository's history, under another name."""
    folder = CACHE / RELEASED
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASED, "opengait_gouda"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder)
    if "released" not in sys.modules:
        spec = importlib.util.spec_from_file_location("released", folder / "opengait_gouda/__init__.py")
        sys.modules["released"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["released"])
    return sys.modules["released"]


def adapt_as_released(trial: Trial, data: Path) -> dict[str, Any]:
    """The weights that 0.2.0 hands back, which are the source's where it refuses the target."""
    path = CACHE / "released" / f"{trial.key}.pt"
    if not path.exists():
        target, model, old = targets.load(data, trial.target, trial.seed), source_model(trial.source, data), released()
        estimate = importlib.import_module("released.views.estimate").Estimate
        views = [estimate(**vars(found)) for found in target.estimates] if target.estimates else target.train.views
        settings = {**SHORT_CLIPS, "recipe": "fast", "seed": trial.seed, **trial.settings}
        began, refused = time.process_time(), False
        try:
            old.adapt(model, target.train.frames, views, subjects=target.train.subjects, workers=0, **settings)
        except old.GoudaError:
            refused = True
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save({"model": model.state_dict(), "seconds": time.process_time() - began, "refused": refused}, path)
    return torch.load(path)
