"""What a recipe decides, and the paper's recipe."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from torch import Tensor

from ..config import Settings
from ..data.clips import Clips
from ..method.losses import gouda_losses
from ..method.triplets import select_triplets
from .encoder import Encoder
from .target import Stretches

# Indices of training stretches under "anchor", "positive" and, for triplets, "negative".
Mined = dict[str, Tensor]


@dataclass(frozen=True)
class Draw:
    """One step's clips, over all ranks."""

    index: np.ndarray
    start: np.ndarray
    objective: Callable[[Tensor], dict[str, Tensor]]  # From the clips' embeddings to the terms of the loss.
    augment: Callable[[Tensor, slice], Tensor] = lambda clips, rows: clips


class Recipe(ABC):
    """What to mine and how to learn from it. All of it follows from the seed, so a run can resume anywhere."""

    clips_per_pair = 2  # Clips in a batch, for each of batch_triplets.
    retreat = 0.0  # After the last step, the weights go this share of the way back to the source's.

    def __init__(self, settings: Settings, train: Stretches, encoder: Encoder) -> None:
        self.settings, self.train, self.encoder = settings, train, encoder
        self.clips = Clips(settings.clip_frames, settings.frame_step)
        self.starts = self.clips.starts(train.length)

    def embed(self) -> Tensor:
        return self.encoder.embed(self.train, Clips(self.settings.embed_frames, self.settings.frame_step))

    @abstractmethod
    def mine(self, stage: int) -> Mined: ...

    @abstractmethod
    def steps(self, stage: int, mined: int) -> int:
        """The length of a stage that has mined this many triplets or pairs."""

    @abstractmethod
    def draw(self, stage: int, mined: Mined, step: int, rng: np.random.Generator) -> Draw: ...

    def learning_rate(self, iteration: int, mined: Mined) -> float:
        return self.settings.lr


class PaperRecipe(Recipe):
    """Sections 3.2, 3.3 and 3.5."""

    clips_per_pair = 4

    def mine(self, stage: int) -> Mined:
        s = self.settings
        margin = s.margin if s.mining_margin is None else s.mining_margin
        top = s.curriculum[stage] / 100
        triplets = select_triplets(
            self.embed(), self.train.views, margin, s.similar_view, s.cross_view, top, group=self.encoder.group
        )
        return {name: column.cpu() for name, column in vars(triplets).items()}

    def steps(self, stage: int, mined: int) -> int:
        return math.ceil(self.settings.repeats * mined / self.settings.batch_triplets)

    def draw(self, stage: int, mined: Mined, step: int, rng: np.random.Generator) -> Draw:
        count, size = len(mined["anchor"]), self.settings.batch_triplets
        places = (divmod(place, count) for place in range(step * size, (step + 1) * size))
        rows = [_shuffled(self.settings.seed, stage, epoch, count)[at] for epoch, at in places]
        index = np.stack([mined[role].numpy()[rows] for role in ("anchor", "anchor", "positive", "negative")], axis=1)
        starts = self.starts[index]
        start = rng.integers(starts)
        start[:, 1] = (start[:, 0] + rng.integers(1, np.maximum(starts[:, 0], 2))) % starts[:, 0]
        return Draw(index.ravel(), start.ravel(), partial(_weighted_losses, self.settings))


def _weighted_losses(settings: Settings, embeddings: Tensor) -> dict[str, Tensor]:
    terms = gouda_losses(embeddings, settings.margin)
    return {"gouda": settings.gouda_weight * terms["gouda"], "ssl": settings.ssl_weight * terms["ssl"]}


@lru_cache(maxsize=4)
def _shuffled(seed: int, stage: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, stage, epoch, count]).permutation(count)
