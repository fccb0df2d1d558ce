"""Stock backbones, narrowed for a CPU and pretrained on generated walkers: python -m tools.training.sources GaitSet"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
import typer

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.models.bundled import weights_path
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.plugin.checkout import find_checkout, import_opengait
from opengait_gouda.plugin.network import bare_network, encoder_for, model_class

from .supervised import CACHE, learn_identities


def _head(channels: int, parts: int = 16) -> dict[str, int]:
    return {"in_channels": channels, "out_channels": 32, "parts_num": parts}


NARROW: dict[str, dict[str, Any]] = {
    "bundled": {"model": "GoudaSetNetwork"},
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


def checkpoint(name: str) -> Path:
    return weights_path(SetNetwork) if name == "bundled" else CACHE / f"{name}.pt"


def network(model_cfg: dict[str, Any], precision: str = "auto") -> Any:
    """An encoder for an OpenGait model with fresh weights."""
    import_opengait(find_checkout())
    group = ProcessGroup(device=best_device())
    model = bare_network(model_class(model_cfg["model"]), model_cfg, "CASIA-B").to(group.device)
    return encoder_for(model, model.forward, group, precision)


def main(name: str, steps: int = 1000, people: int = 12, lr: float = 6e-3) -> None:
    keep_freed_memory()
    torch.manual_seed(0)
    encoder = network(NARROW[name])
    learn_identities(encoder, steps, people, lr=lr)
    torch.save({"model": encoder.weights()}, CACHE / f"{name}.pt")


if __name__ == "__main__":
    typer.run(main)
