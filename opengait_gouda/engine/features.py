"""The target as the last layer sees it. Any weights for that layer can then be tried without running the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .last_layer import LastLayer


@dataclass(frozen=True)
class Features:
    """Where the model has no last linear layer, the inputs are its embeddings, and the weight is the identity."""

    inputs: Tensor  # [n, p, width], for every stretch of the target.
    occluded: Tensor  # [m, p, width], for some of them under a painted coat or bag.
    occluded_index: Tensor  # [m]
    layer: LastLayer | None

    def weight(self) -> Tensor:
        """[p, width, c]"""
        _, parts, width = self.inputs.shape
        return self.layer.weight() if self.layer else torch.eye(width).expand(parts, -1, -1)

    def offset(self) -> Tensor:
        """[p, c]"""
        return self.layer.offset if self.layer else torch.zeros(self.inputs.shape[1:])

    def embed(self, index: np.ndarray) -> Tensor:
        """The model's present embeddings [n, c, p] of these stretches."""
        return self.embed_inputs(self.inputs[index])

    def embed_inputs(self, inputs: Tensor) -> Tensor:
        return (through(inputs, self.weight()) + self.offset()).mT


def through(parts: Tensor, matrices: Tensor) -> Tensor:
    """Each part of [n, p, i] times its own matrix of [p, i, o]."""
    return (parts.float().transpose(0, 1) @ matrices).transpose(0, 1)
