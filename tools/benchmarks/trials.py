"""One measured adaptation: a source, a target, a method and a seed. Finished ones are kept, so suites resume."""

from __future__ import annotations

import importlib
import json
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from opengait_gouda import adapt
from opengait_gouda.compute.devices import best_device
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.models.bundled import pretrained
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.models.wide_network import WideNetwork

from ..releases import release
from ..training import sources
from ..training.supervised import CACHE
from . import targets
from .peers import ClusterContrast
from .results import commit
from .scoring import rank1

# The clips of the README's paper-recipe run, which 0.2.0's benchmarks gave both of its recipes on a CPU.
SHORT_CLIPS = {"clip_frames": 8, "frame_step": 3, "embed_frames": 16}


@dataclass(frozen=True)
class Trial:
    method: str  # A recipe's name; "direct"; "peer"; or "0.2.0" for that release's fast recipe.
    target: str = "CASIA-B"
    source: str = "compact"
    seed: int = 0  # It also picks the split, where a target has several.
    settings: dict[str, Any] = field(default_factory=dict)
    labels: bool = False  # Hand over the true identities. Such a trial is a ceiling, not a method.

    @property
    def key(self) -> str:
        method = f"{self.method} with labels" if self.labels else self.method
        return " ".join([method, self.target, self.source, str(self.seed), *map(str, self.settings.items())])


def run(trial: Trial, data: Path, every_checkpoint: bool = False) -> dict[str, Any]:
    """`rank1` by condition, and the CPU `seconds` of adapting. If asked, also the `best` mean of any checkpoint."""
    path = CACHE / "trials" / commit() / f"{trial.key}.json"
    if not path.exists():
        target, model = targets.load(data, trial.target, trial.seed), source_model(trial.source, data)
        result: dict[str, Any] = {"seconds": 0.0}
        if trial.method == "0.2.0":
            result = adapt_as_released(trial, data)
            model.load_state_dict(result.pop("model"))
        elif trial.method != "direct":
            result = _adapt(trial, model, target, every_checkpoint)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({**result, "rank1": rank1(model, target)}))
    return json.loads(path.read_text())


def mean_rank1(results: list[dict[str, Any]]) -> np.ndarray:
    """For each condition, over seeds or splits."""
    return np.mean([list(result["rank1"].values()) for result in results], axis=0)


def shown(conditions: np.ndarray) -> str:
    return " / ".join(f"{value:.1f}" for value in conditions)


def _adapt(trial: Trial, model: nn.Module, target: targets.Target, every_checkpoint: bool) -> dict[str, Any]:
    train = target.train
    settings = {"recipe_class": ClusterContrast} if trial.method == "peer" else {"recipe": trial.method}
    settings.update({"seed": trial.seed, "labelled": target.labelled, **trial.settings})
    if trial.labels:
        settings.update(labelled=np.unique(train.subjects).tolist(), labelled_use="groups")
    # A run folder keeps the checkpoints that were passed over. Drawing its report is not part of the time.
    with tempfile.TemporaryDirectory() as scratch:
        folder, times = RunFolder(Path(scratch)), [time.process_time()]
        summary = adapt(
            model,
            train.frames,
            target.estimates or train.views,
            subjects=train.subjects,
            output=folder.path,
            workers=0,
            log=lambda line: times.append(time.process_time()),
            **settings,
        )
        result = {"seconds": times[-1] - times[0], "summary": summary}
        if every_checkpoint:
            result["checkpoints"] = {}
            for iteration in sorted({summary["selected_iteration"], *(c["iteration"] for c in summary["checks"])}):
                model.load_state_dict(folder.load_weights(iteration))
                result["checkpoints"][iteration] = rank1(model, target)
            result["best"] = max(np.mean(list(scores.values())) for scores in result["checkpoints"].values())
        # The peer has no way to choose a checkpoint, and ours is not its own.
        model.load_state_dict(
            folder.load_weights(summary["iterations" if trial.method == "peer" else "selected_iteration"])
        )
    return result


def source_model(name: str, data: Path) -> nn.Module:
    if name == "strong":
        labelled = targets.load(data, "labelled source").train
        return sources.strong(labelled.frames, labelled.subjects)
    if name == "wide":
        return pretrained(WideNetwork).to(best_device())
    if name.startswith("compact"):
        model = pretrained(SetNetwork) if name == "compact" else sources.rescaled(float(name.partition(" x")[2]))
        return model.to(best_device())
    return sources.backbone(name)


def adapt_as_released(trial: Trial, data: Path) -> dict[str, Any]:
    """The weights that 0.2.0 hands back, which are the source's where it refuses the target."""
    path = CACHE / "released" / f"{trial.key}.pt"
    if not path.exists():
        target, model, old = (
            targets.load(data, trial.target, trial.seed),
            source_model(trial.source, data),
            release("0.2.0", CACHE),
        )
        estimate = importlib.import_module(f"{old.__name__}.views.estimate").Estimate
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
