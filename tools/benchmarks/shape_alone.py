"""How much of a body's shape the branch can infer when that is its only task, beside another network."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from opengait_gouda.body_shape.branch import ShapeBranch
from opengait_gouda.body_shape.config import BodyShapeBlock
from opengait_gouda.body_shape.distillation import l2
from opengait_gouda.data.walkers.body import SHAPE, new_person
from opengait_gouda.models.set_network import SetNetwork

from ..training.supervised import PEOPLE, WALKS, fit, simple_walkers

STEPS, BATCH = 600, 32  # As in the body_shape suite.
TEST = 500  # The last people.
FEW, MANY = 400, PEOPLE - TEST
ROWS = [("The branch", "crd", FEW), ("The branch", "l2", FEW), ("The branch", "crd", MANY), ("The branch", "l2", MANY)]
ROWS += [("`GoudaSetNetwork`'s layers", "l2", MANY)]


def measure(data: Path) -> Iterator[dict[str, Any]]:
    for network, loss, people in ROWS:
        torch.manual_seed(0)
        parts = _branch(loss) if network == "The branch" else _set_network()
        found = dict(zip(SHAPE, (f"{value:.2f}" for value in correlations(*parts, people))))
        yield {"Network": network, "Loss": loss, "People": people, **found}


def correlations(model: nn.Module, learn: Callable[..., Tensor], betas: Callable, people: int) -> np.ndarray:
    """Between the inferred and the true shape, over unseen people's walks."""
    clips = simple_walkers()
    shapes = np.stack([new_person(np.random.default_rng([0, number]))[: len(SHAPE)] for number in range(PEOPLE)])
    shapes = torch.from_numpy(shapes).float()

    def loss() -> Tensor:
        who = torch.randint(people, (BATCH,))
        return learn(model(clips[who, torch.randint(WALKS, (BATCH,))] / 255), shapes[who], who)

    fit(model.to(memory_format=torch.channels_last), loss, STEPS, lr=3e-3)
    with torch.no_grad():
        inferred = torch.cat([betas(model.eval()(some / 255)) for some in clips[-TEST:, 0].split(BATCH)])
    return np.corrcoef(inferred.T, shapes[-TEST:].T).diagonal(len(SHAPE))


def _branch(loss: str) -> tuple[nn.Module, Callable, Callable]:
    branch = ShapeBranch(BodyShapeBlock(distillation=loss), part_channels=1)
    return branch, branch.learn, branch.betas


def _set_network() -> tuple[nn.Module, Callable, Callable]:
    model = nn.Sequential(SetNetwork(), nn.Flatten(), nn.Linear(48 * 16, len(SHAPE)))
    return model, lambda inferred, shapes, who: l2(inferred, shapes), lambda inferred: inferred
