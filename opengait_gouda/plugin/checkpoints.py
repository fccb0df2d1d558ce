"""OpenGait checkpoints, and whether they fit a model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ..body_shape.branch import upgraded
from ..data.pickles import read_checkpoint
from ..errors import GoudaError, some

# Each stock classifier, and its axis of classes.
_CLASSIFIERS = {"BNNecks.fc_bin": 2, "Head1.fc_bin": 2, "reduce_cls.weight": 0}


def read_weights(path: Path) -> dict[str, Tensor]:
    """The model's tensors alone. The source's optimizer and schedule must not come along."""
    try:
        stored = load_file(path) if path.suffix == ".safetensors" else read_checkpoint(path)
    except (SafetensorError, OSError) as error:
        raise GoudaError(f"Cannot load the checkpoint {path}: {error}.") from error
    weights = stored.get("model", stored) if isinstance(stored, dict) else None
    if not isinstance(weights, dict) or not weights or not all(isinstance(value, Tensor) for value in weights.values()):
        raise GoudaError(f'{path} is not an OpenGait checkpoint: it has no tensors under "model".')
    if broken := [name for name, value in weights.items() if not value.isfinite().all()]:
        raise GoudaError(f"{path} has non-finite weights in {some(broken, 3)}. Use an earlier checkpoint.")
    return dict(upgraded({str(name).removeprefix("module."): value for name, value in weights.items()}))


def with_class_count(model_cfg: dict[str, Any], weights: dict[str, Tensor]) -> dict[str, Any]:
    """The classifier goes unused, but must have the checkpoint's size to load."""
    counts = [weights[name].shape[axis] for name, axis in _CLASSIFIERS.items() if name in weights]
    return {
        key: with_class_count(value, weights)
        if isinstance(value, dict)
        else counts[0]
        if counts and key == "class_num"
        else value
        for key, value in model_cfg.items()
    }


def load_strictly(model: nn.Module, weights: dict[str, Tensor], path: Path) -> None:
    """A layer left at random would run without complaint, so every tensor must match."""
    own = model.state_dict()
    resized = [
        f"{name} ({list(weights[name].shape)}, not {list(value.shape)})"
        for name, value in own.items()
        if name in weights and weights[name].shape != value.shape
    ]
    kinds = {
        "lacks": sorted(own.keys() - weights.keys()),
        "has extra": sorted(weights.keys() - own.keys()),
        "has another size of": resized,
    }
    if faults := [f"it {kind} {some(names, 3)}" for kind, names in kinds.items() if names]:
        raise GoudaError(
            f"{path} does not fit {type(model).__name__}: {'; '.join(faults)}. "
            "Use the model_cfg that it was trained with, and name its data set in gouda.source_dataset."
        )
    model.load_state_dict(weights)
