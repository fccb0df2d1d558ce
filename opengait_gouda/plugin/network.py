"""An OpenGait model as a function from clips to embeddings, if it is one."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from ..compute.ranks import ProcessGroup
from ..engine.encoder import Encoder
from ..errors import GoudaError, nearest

_HOST_METHODS = (
    "get_loader",
    "get_optimizer",
    "inputs_pretreament",
    "train_step",
    "resume_ckpt",
    "run_train",
    "inference",
)


def model_class(name: str) -> Any:
    """OpenGait's class of that name, if it can work with the plugin."""
    models, base = import_module("modeling.models"), import_module("modeling.base_model").BaseModel
    model = getattr(models, name, None)
    if not (isinstance(model, type) and issubclass(model, base)):
        known = [key for key, value in vars(models).items() if isinstance(value, type) and issubclass(value, base)]
        raise GoudaError(f'model_cfg.model: OpenGait has no model "{name}". Did you mean "{nearest(name, known)}"?')
    if own := [method for method in _HOST_METHODS if getattr(model, method) is not getattr(base, method)]:
        raise GoudaError(f"{name} does not fit: it brings its own {' and '.join(own)}, which the plugin must provide.")
    if name == "ScoNet":
        raise GoudaError("ScoNet does not fit: it gives class logits, not embeddings of people.")
    return model


def build_as(model: Any, dataset: str, build: Any, model_cfg: dict[str, Any]) -> None:
    """Build the layers under another data set's name, since GaitGL picks them by it."""
    cfgs = model.cfgs
    model.cfgs = {**cfgs, "data_cfg": {**cfgs["data_cfg"], "dataset_name": dataset}}
    try:
        build(model_cfg)
    except (KeyError, IndexError, TypeError, AssertionError) as error:
        raise GoudaError(
            f"{model_cfg['model']} cannot be built from model_cfg as trained on {dataset}: {error!r}."
        ) from error
    finally:
        model.cfgs = cfgs


def bare_network(kind: Any, model_cfg: dict[str, Any], dataset: str) -> nn.Module:
    """The layers of a model, with no loader, optimizer or process group."""
    model = kind.__new__(kind)
    nn.Module.__init__(model)
    model.cfgs = {"data_cfg": {}, "model_cfg": model_cfg}
    build_as(model, dataset, model.build_network, model_cfg)
    model.init_parameters()
    return model


def encoder_for(model: nn.Module, forward: Any, group: ProcessGroup, precision: str, workers: int = 1) -> Encoder:
    """`forward` is the model's own. It gets one dummy label, which also lets GaitGL embed a whole batch."""
    label = torch.zeros(1, dtype=torch.long, device=group.device)

    def embed(clips: Tensor) -> Tensor:
        return forward(([clips], label, None, None, None))["inference_feat"]["embeddings"]

    return Encoder(model, group, embed, precision, workers)


def renamed(subclass: type, base: type) -> type:
    """The subclass under its base's name, which OpenGait's logs and output folders show."""
    return type(base.__name__, (subclass,), {"__module__": base.__module__})
