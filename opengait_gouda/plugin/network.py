"""An OpenGait model as a function from its inputs to embeddings of people."""

from __future__ import annotations

import copy
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..compute.ranks import ProcessGroup
from ..engine.encoder import MISFITS, Encoder
from ..errors import GoudaError, nearest
from .compat.models import gradients_throughout, thaw_teacher

# Models whose output describes something else than a person, by the start of their names.
_NOT_EMBEDDINGS = {
    "ScoNet": "class logits",
    "FoundationGait_Scaling_LinearProbing": "class logits",
    "Segmentation": "masks",
}


def base_model() -> Any:
    return import_module("modeling.base_model").BaseModel


def model_class(name: str) -> Any:
    """OpenGait's class of that name, if it embeds people."""
    models = import_module("modeling.models")
    kind = getattr(models, name, None)
    if not _is_model(kind):
        known = [key for key, value in vars(models).items() if _is_model(value)]
        raise GoudaError(f'model_cfg.model: OpenGait has no model "{name}". Did you mean "{nearest(name, known)}"?')
    for start, output in _NOT_EMBEDDINGS.items():
        if name.startswith(start):
            raise GoudaError(f"{name} cannot be adapted: it gives {output}, not embeddings of people.")
    return kind


def _is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, base_model())


def refuse_missing_weights(model_cfg: dict[str, Any]) -> None:
    """BigGait loads third-party weights as it is built, and a library might look for missing ones online."""
    for key, path in model_cfg.items():
        if key.startswith("pretrained_") and isinstance(path, str) and not Path(path).exists():
            raise GoudaError(
                f"{model_cfg['model']} needs third-party weights: model_cfg.{key} names {path}, which is not there. "
                "OpenGait's page on this model says where to get them."
            )


def constructor(kind: Any) -> Callable[..., None]:
    """The model's own, unless that expects a list of data sets, as FoundationGait's does."""
    pools_datasets = any(parent.__name__ == "MultiDatasets" for parent in kind.__mro__)
    return base_model().__init__ if pools_datasets else kind.__init__


def build_as(model: Any, dataset: str, build: Callable[[dict[str, Any]], None], model_cfg: dict[str, Any]) -> None:
    """Build the layers under another data set's name, since GaitGL picks them by it."""
    cfgs = model.cfgs
    model.cfgs = {**cfgs, "data_cfg": {**cfgs["data_cfg"], "dataset_name": dataset}}
    try:
        build(copy.deepcopy(model_cfg))  # DenoisingGait writes into it.
    except GoudaError:
        raise
    except MISFITS as error:
        raise GoudaError(
            f"{model_cfg['model']} cannot be built from model_cfg as trained on {dataset}: {error!r}."
        ) from error
    finally:
        model.cfgs = cfgs
    thaw_teacher(model)


def bare_network(kind: Any, model_cfg: dict[str, Any], dataset: str, cfgs: dict[str, Any] | None = None) -> nn.Module:
    """The layers of a model, with no loader, optimizer or process group. `cfgs` is the rest of its config."""

    class LayersOnly(base_model()):  # type: ignore[misc]
        """Stands between the model's own constructor and OpenGait's."""

        def __init__(self, cfgs: dict[str, Any], training: bool) -> None:
            nn.Module.__init__(self)
            self.cfgs, self.msg_mgr, self.iteration = cfgs, import_module("utils").NoOp(), 0
            build_as(self, dataset, self.build_network, model_cfg)
            self.init_parameters()

    bare = type(kind.__name__, (kind, LayersOnly), {"__module__": kind.__module__})
    model = bare.__new__(bare)  # type: ignore[call-overload]
    construct = bare.__init__ if constructor(kind) is not base_model().__init__ else LayersOnly.__init__  # type: ignore[misc]
    try:
        construct(model, {"data_cfg": {}, "trainer_cfg": {}, **(cfgs or {}), "model_cfg": model_cfg}, False)
    except KeyError as error:
        raise GoudaError(f"{kind.__name__} reads {error} from its config. Copy it from the source's.") from error
    return model


def inference_forward(model: nn.Module, forward: Callable[..., Any]) -> Callable[..., Tensor]:
    """The embeddings that `forward`, the model's own, gives at inference, even while its layers learn.

    In training, some models want pairs of clips, give other features or set their learning rate.
    """

    def embed(*inputs: Tensor) -> Tensor:
        label = torch.zeros(1, dtype=torch.long, device=inputs[0].device)  # With one, GaitGL takes a whole batch.
        training, model.training = model.training, False
        try:
            with gradients_throughout():
                features = forward((list(inputs), label, None, None, None))["inference_feat"]
        finally:
            model.training = training
        if "embeddings" not in (features or {}):
            raise GoudaError(f"{type(model).__name__} cannot be adapted: it gives no embeddings of people.")
        return features["embeddings"]

    return embed


def encoder_for(model: nn.Module, forward: Any, group: ProcessGroup, precision: str, workers: int = 1) -> Encoder:
    """For a model of silhouettes. `forward` is the model's own."""
    return Encoder(model, group, inference_forward(model, forward), precision, workers)


def renamed(subclass: type, base: type) -> type:
    """The subclass under its base's name, which OpenGait's logs and output folders show."""
    return type(base.__name__, (subclass,), {"__module__": base.__module__})
