"""The benchmarks' source models, trained on first use: python -m tools.training.sources GaitSet"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
import yaml
from torch import Tensor, nn
from torch.nn.utils import parametrize

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.data.clips import Clips
from opengait_gouda.models.bundled import pretrained, weights_path
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.plugin.checkout import find_checkout, import_opengait
from opengait_gouda.plugin.network import bare_network, model_class

from .supervised import CACHE, fit, generated_people, identity_loss

STEPS = {"GaitSet": 800, "GaitPart": 800, "GaitBase": 600, "GaitGL": 400}  # A few minutes each, on one core.
STOCK = "stock GaitSet"
STOCK_STEPS = 150
STRONG_STEPS = 2000


def _head(channels: int, parts: int = 16) -> dict[str, int]:
    return {"in_channels": channels, "out_channels": 32, "parts_num": parts}


NARROW: dict[str, dict[str, Any]] = {
    "compact": {"model": "GoudaSetNetwork"},
    "GaitSet": {"model": "GaitSet", "in_channels": [1, 8, 16, 32], "SeparateFCs": _head(32, 32), "bin_num": [16]},
    "GaitPart": {
        "model": "GaitPart",
        "backbone_cfg": {"type": "Plain", "layers_cfg": ["BC-16", "M", "BC-16", "M", "BC-32", "FC-48-1"]},
        "SeparateFCs": _head(48),
        "bin_num": [16],
    },
    "GaitGL": {"model": "GaitGL", "channels": [8, 8, 16], "class_num": 2},
    "GaitBase": {
        "model": "Baseline",
        "backbone_cfg": {
            "type": "ResNet9", "block": "BasicBlock", "channels": [16, 16, 32, 48], "layers": [1, 1, 1, 1],
            "strides": [2, 1, 1, 1], "maxpool": True,
        },
        "SeparateFCs": _head(48),
        "SeparateBNNecks": {"class_num": 2, "in_channels": 32, "parts_num": 16},
        "bin_num": [16],
    },
    "DeepGaitV2": {
        "model": "DeepGaitV2",
        "Backbone": {"mode": "p3d", "in_channels": 1, "layers": [1, 1, 1, 1], "channels": [4, 8, 16, 16]},
        "SeparateBNNecks": {"class_num": 2},
    },
}  # fmt: skip


class Backbone(nn.Module):
    """An OpenGait model as a module from clips to embeddings."""

    def __init__(self, model_cfg: dict[str, Any]) -> None:
        super().__init__()
        import_opengait(find_checkout())
        self.model = bare_network(model_class(model_cfg["model"]), model_cfg, "CASIA-B")

    def forward(self, clips: Tensor) -> Tensor:
        label = torch.zeros(1, dtype=torch.long, device=clips.device)
        return self.model(([clips], label, None, None, None))["inference_feat"]["embeddings"]


class StoredTimes(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, stored: Tensor) -> Tensor:
        return stored / self.factor

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight * self.factor


def checkpoint(name: str) -> Path:
    return weights_path(SetNetwork) if name == "compact" else CACHE / f"{name}.pt"


def backbone(name: str) -> Backbone:
    """Pretrained on generated walkers: a narrowed one, or a stock one by its own config's optimizer."""
    torch.manual_seed(0)
    stock = yaml.safe_load((find_checkout() / "configs/gaitset/gaitset.yaml").read_bytes())
    source = Backbone(stock["model_cfg"] if name == STOCK else NARROW[name]).to(best_device())
    if not checkpoint(name).exists():
        if name == STOCK:
            options = dict(stock["optimizer_cfg"])
            optimizer = getattr(torch.optim, options.pop("solver"))(source.parameters(), **options)
            fit(source, identity_loss(source, generated_people(5)), STOCK_STEPS, optimizer=optimizer)
        else:
            fit(source, identity_loss(source, generated_people(12)), STEPS[name], lr=6e-3)
        torch.save({"model": source.model.state_dict()}, checkpoint(name))
    source.model.load_state_dict(torch.load(checkpoint(name))["model"])
    return source.eval()


def rescaled(factor: float) -> SetNetwork:
    """The compact model, with every weight stored `factor` times as large, and the same cosines."""
    model = pretrained(SetNetwork)
    model.per_strip.data *= factor
    for layer in [*model.per_frame, *model.per_set]:
        for name, _ in list(layer.named_parameters()):
            parametrize.register_parametrization(layer, name, StoredTimes(factor))
    return model


def strong(frames: list[np.ndarray], subjects: np.ndarray) -> SetNetwork:
    """The compact model, trained further on real labels. Its weights must stay in the cache."""
    model, clips, rng = pretrained(SetNetwork).to(best_device()), Clips(8, 3), np.random.default_rng(0)
    people = [np.flatnonzero(subjects == person) for person in np.unique(subjects)]

    def clip(at: int) -> np.ndarray:
        return clips.take(frames[at], rng.integers(clips.starts(np.array(len(frames[at])))))

    def draw() -> Tensor:
        chosen = (rng.choice(people[who], 4) for who in rng.permutation(len(people))[:10])
        return torch.from_numpy(np.array([[clip(at) for at in own] for own in chosen]))

    if not checkpoint("strong").exists():
        fit(model, identity_loss(model, draw), STRONG_STEPS)
        torch.save({"model": model.state_dict()}, checkpoint("strong"))
    model.load_state_dict(torch.load(checkpoint("strong"))["model"])
    return model.eval()


if __name__ == "__main__":
    keep_freed_memory()
    typer.run(backbone)
