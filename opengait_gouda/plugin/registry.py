"""What OpenGait's registries gain. Only an OpenGait process can import this."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import Any

import data.sampler
import torch
import utils
import yaml
from modeling import losses
from modeling.base_model import BaseModel

from ..command_options import CommandOptions
from ..method.losses import GoudaLoss
from ..method.sampler import GoudaSampler
from ..models.bundled import GAIT_NETWORKS
from .checkout import refuse_old_release
from .config_file import BLOCKS, merged, read_config


class BundledModel(BaseModel):
    """A bundled model, with the same names for its weights as outside OpenGait."""

    network: Any

    def build_network(self, model_cfg: dict[str, Any]) -> None:
        network = self.network()
        for name, member in [*network.named_children(), *network.named_parameters(recurse=False)]:
            setattr(self, name, member)

    def forward(self, inputs: Any) -> dict[str, Any]:
        (clips,), labels, _, _, lengths = inputs
        batches = [clips] if lengths is None else clips.split(lengths[0].tolist(), dim=1)
        embeddings = torch.cat([self.network.forward(self, batch) for batch in batches]).contiguous()
        return {
            "training_feat": {"triplet": {"embeddings": embeddings, "labels": labels}},
            "visual_summary": {},
            "inference_feat": {"embeddings": embeddings},
        }


def register(models: ModuleType) -> None:
    for name, network in GAIT_NETWORKS.items():
        setattr(models, name, type(name, (BundledModel,), {"network": network}))
    losses.GoudaLoss = GoudaLoss
    data.sampler.GoudaSampler = GoudaSampler
    stock_loader = utils.config_loader

    def config_loader(path: str) -> dict[str, Any]:
        command = CommandOptions.received()
        written = read_config(Path(path), command)
        if not (written.keys() & BLOCKS or command.overrides):
            return stock_loader(path)
        refuse_old_release()
        checkout = Path(utils.__file__).resolve().parents[2]
        defaults = yaml.safe_load((checkout / "configs/default.yaml").read_bytes())
        if not written.keys() & BLOCKS:
            return merged(defaults, written)
        from .blocks import apply_blocks  # Runs without our blocks need not import the engine.

        return apply_blocks(models, written, defaults, Path(path), command)

    utils.config_loader = config_loader
