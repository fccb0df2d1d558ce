"""Learning rates that follow from the model.

Adam moves every weight by about its rate, whatever the weight's size. So each tensor's rate is in proportion to its
weights, and all rates are scaled together until a trial step turns the embeddings by a chosen angle.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..engine.encoder import Encoder, Inputs
from ..engine.weights import modes_kept
from ..method.similarity import unit_rows

TRIAL = 0.01  # Small enough for the change to be linear, and large enough to stand out from rounding.


def rates_for(
    turn: float, encoder: Encoder, weights: Sequence[nn.Parameter], inputs: Inputs, loss: Callable[[Tensor], Tensor]
) -> Tensor:
    """A rate for each tensor, at which Adam's first step on this batch would move unit embeddings by `turn`."""
    proportions = [_proportion(weight) for weight in weights]
    with modes_kept(encoder.module):
        encoder.module.eval()
        with torch.enable_grad():
            before = encoder(inputs)
            gradients = torch.autograd.grad(loss(before), weights, allow_unused=True)
    trials = [trial for trial in zip(weights, gradients, proportions) if trial[1] is not None]
    originals = [weight.detach().clone() for weight, _, _ in trials]
    with encoder.evaluating():
        for weight, gradient, proportion in trials:
            weight.sub_(TRIAL * proportion * gradient.sign())
        try:
            moved = (unit_rows(encoder(inputs)) - unit_rows(before)).norm(dim=1).mean()
        finally:
            for (weight, _, _), original in zip(trials, originals):
                weight.copy_(original)
    return torch.tensor(proportions) * (TRIAL * turn / float(moved) if moved else 0.0)


def _proportion(weight: Tensor) -> float:
    return float(weight.detach().square().mean().sqrt())
