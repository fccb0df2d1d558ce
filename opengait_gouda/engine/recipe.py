"""What a recipe decides. The engine runs any recipe through these methods, and knows none by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ..config import Settings
from ..data.occlusions import Occlusion
from ..errors import GoudaError
from .callbacks import SCCheckpoint
from .embedder import Embedder
from .target import Stretches

# What a stage found. It is stored with the run. The report draws "anchor", "positive" and "negative" (indices of
# training stretches), and "person" and "group" (a number for each stretch of the target), where it finds them.
Mined = dict[str, Tensor]


@dataclass(frozen=True)
class BatchPlan:
    """One step's clips, over all ranks."""

    index: np.ndarray  # Of training stretches.
    start: np.ndarray  # Each clip's first frame, below Recipe.starts[index].
    occlusions: Sequence[Occlusion] = ()
    labels: dict[str, Tensor] = field(default_factory=dict)  # For the loss.


class Recipe:
    """A run is a number of stages. Each mines, may solve weights in closed form, and may take gradient steps.

    `mine`, `solve` and `refit` run on the first rank, and may embed. The others run on every rank, and must depend
    on their arguments alone, so that a run can resume anywhere.
    """

    Settings: ClassVar[type[Settings]] = Settings
    scores: ClassVar[tuple[str, ...]] = ("half_retrieval",)  # Measured at every validation.
    stages = 1

    def __init__(self, settings: Any, embedder: Embedder, log: Callable[[str], None]) -> None:
        self.settings, self.embedder, self.log = settings, embedder, log
        self.target, self.train = embedder.target, embedder.target.train
        self.model = embedder.encoder.module
        self.earlier: list[Mined] = []  # What each stage so far has mined.
        self.starts = embedder.training_clips.starts(self.train.length)

    def mine(self, stage: int) -> Mined:
        raise NotImplementedError

    def describe(self, mined: Mined) -> tuple[int, str]:
        """How many of what were mined."""
        return len(next(iter(mined.values()))), "examples"

    def solve(self, stage: int, mined: Mined) -> bool:
        """Change the weights without gradients. True if it did, which counts as one iteration."""
        return False

    def steps(self, stage: int, mined: Mined) -> int:
        return 0

    def plan(self, stage: int, mined: Mined, step: int, rng: np.random.Generator) -> BatchPlan:
        raise NotImplementedError

    def loss(self, embeddings: Tensor, plan: BatchPlan) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss of the planned clips' embeddings, and its terms for the log."""
        raise NotImplementedError

    def optimizer(self) -> torch.optim.Optimizer:
        """Adam at the setting `lr`. A recipe without one takes no step, so a frozen model will do."""
        return adam([{"params": list(self.model.parameters())}], getattr(self.settings, "lr", 0.0))

    def learning_rates(self, stage: int, mined: Mined, step: int) -> Sequence[float]:
        """For each of the optimizer's parameter groups. With none, they stay as they are."""
        return ()

    def callback(self) -> SCCheckpoint:
        """What chooses the checkpoint, unless the settings name a score."""
        return SCCheckpoint(self.settings.neighbours, self.settings.similar_view)

    def embed_for_validation(self, stretches: Stretches, index: np.ndarray) -> Tensor:
        """`index` has their places in the target, for a recipe that has embedded all of it already."""
        return self.embedder.embed(stretches, "Validating")

    def refit(self, stage: int, mined: Mined) -> bool:
        """The weights that this stage solved were chosen. Solve them again with the held-out subjects, if it helps."""
        return False

    def cost(self) -> tuple[int, int, int]:
        """For an estimate of the time: passes over the target, the most gradient steps, and the clips in a step."""
        return self.stages, 0, 0


def learnable(model: nn.Module) -> list[nn.Parameter]:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not parameters:
        raise GoudaError("The model has no parameter that requires a gradient, so there is nothing to adapt.")
    return parameters


def adam(groups: list[dict[str, Any]], lr: float, weight_decay: float = 0.0, eps: float = 1e-8) -> torch.optim.Adam:
    return torch.optim.Adam(groups, lr, eps=eps, weight_decay=weight_decay)
