"""Loading the weights that ship with the package."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from safetensors.torch import load_file
from torch import nn

from .set_network import SetNetwork
from .wide_network import WideNetwork

M = TypeVar("M", bound=nn.Module)

# The gait models, by their names in OpenGait's `model_cfg`.
GAIT_NETWORKS: dict[str, type[nn.Module]] = {"GoudaWideNetwork": WideNetwork, "GoudaSetNetwork": SetNetwork}
DEFAULT = "GoudaWideNetwork"


def weights_path(network: type[nn.Module]) -> Path:
    return Path(__file__).with_name(f"{network.__module__.rpartition('.')[2]}.safetensors")


def pretrained(network: type[M]) -> M:
    model = network()
    model.load_state_dict(load_file(weights_path(network)))
    return model.eval()
