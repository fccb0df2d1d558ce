"""Muon (Jordan et al., 2024) for convolutions, which learn in fewer steps with it than with Adam."""

from __future__ import annotations

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
QUINTIC = 3.4445, -4.775, 2.0315  # The authors' polynomial, which takes singular values near one in five rounds.
ADAM_RMS = 0.2  # The usual size of Adam's update (Liu et al., 2025). At this size, both take the same rate.


def orthogonalised(matrix: Tensor) -> Tensor:
    """A matrix that is no taller than wide, with all of its singular values near one."""
    a, b, c = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.AdamW):
    """The first convolution, the last layer and BatchNorm stay with AdamW, as the authors advise."""

    def __init__(self, model: nn.Module, lr: float, weight_decay: float) -> None:
        super().__init__(model.parameters(), lr, weight_decay=weight_decay)
        hidden = [weight for weight in model.parameters() if weight.ndim == 4 and weight.shape[1] > 1]
        self.momenta = {weight: torch.zeros_like(weight) for weight in hidden if weight.requires_grad}

    @torch.no_grad()
    def step(self) -> None:
        lr, weight_decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        for weight, momentum in self.momenta.items():
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
            weight *= 1 - lr * weight_decay
            weight -= lr * ADAM_RMS * update.shape[1] ** 0.5 * update.view(weight.shape)
            weight.grad = None  # So AdamW passes it over.
        super().step()
