"""What OpenGait's registries gain. Only an OpenGait process can import this."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import data.sampler
import torch
import utils
import yaml
from modeling import losses
from modeling.base_model import BaseModel
from modeling.losses.base import BaseLoss
from torch import Tensor

from ..errors import GoudaError
from ..models.set_network import SetNetwork
from ..request import Request
from .checkout import refuse_old_release
from .config_file import BLOCKS, merged, read_config

if TYPE_CHECKING:
    from ..engine.run import Adaptation, Batch


class GoudaSampler:
    """Batches of mined clips, stage after stage. Running out of them ends OpenGait's loop."""

    def __init__(self, model: Any, **options: Any) -> None:
        if not hasattr(model, "finish"):
            raise GoudaError('GoudaSampler needs a "gouda:" block in the config.')
        self.model = model

    def __iter__(self) -> Iterator[Batch]:
        yield from self.model.engine.batches()
        self.model.finish()


class GoudaLoss(BaseLoss):
    """The recipe's loss: for the paper's, Equation 4."""

    def forward(self, embeddings: Tensor, batch: Batch, adaptation: Adaptation) -> tuple[Tensor, dict[str, float]]:
        return adaptation.loss(embeddings, batch)


class GoudaSetNetwork(BaseModel):
    """The bundled model, with the same names for its weights as outside OpenGait."""

    def build_network(self, model_cfg: dict[str, Any]) -> None:
        network = SetNetwork()
        self.per_frame, self.per_set, self.per_strip = network.per_frame, network.per_set, network.per_strip

    def forward(self, inputs: Any) -> dict[str, Any]:
        (clips,), labels, _, _, lengths = inputs
        batches = [clips] if lengths is None else clips.split(lengths[0].tolist(), dim=1)
        embeddings = torch.cat([SetNetwork.forward(self, batch) for batch in batches]).contiguous()
        return {
            "training_feat": {"triplet": {"embeddings": embeddings, "labels": labels}},
            "visual_summary": {},
            "inference_feat": {"embeddings": embeddings},
        }


def register(models: ModuleType) -> None:
    vars(models)["GoudaSetNetwork"] = GoudaSetNetwork
    losses.GoudaLoss = GoudaLoss
    data.sampler.GoudaSampler = GoudaSampler
    stock_loader = utils.config_loader

    def config_loader(path: str) -> dict[str, Any]:
        request = Request.received()
        written = read_config(Path(path), request)
        if not (written.keys() & BLOCKS or request.overrides):
            return stock_loader(path)
        refuse_old_release()
        defaults = yaml.safe_load((Path(utils.__file__).resolve().parents[2] / "configs/default.yaml").read_bytes())
        if not written.keys() & BLOCKS:
            return merged(defaults, written)
        from .blocks import apply_blocks

        return apply_blocks(models, written, defaults, Path(path), request)

    utils.config_loader = config_loader
