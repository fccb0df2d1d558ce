"""The default recipe: find the people and solve the last layer, train the whole model on them, and do it again."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Optional

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ..config import Count, Curriculum, Number, Settings
from ..data.occlusions import draw_occlusions
from ..engine.batches import load_clips
from ..engine.callbacks import ScoreCheckpoint
from ..engine.embedder import Embedder
from ..engine.recipe import BatchPlan, Mined, adam, learnable
from .contrast import centre_entropy, part_contrast, view_bias
from .instant import InstantRecipe
from .names import RECIPES
from .people.sampler import CLIPS_OF_A_PERSON, PeopleSampler
from .people.statistics import class_means
from .step_size import rates_for

COATS, BAGS = 0.3, 0.4  # The share of clips on which each is painted.
TEMPERATURE = 0.1  # The usual one for contrast between unit vectors.
WARM_UP = 30  # Steps, until Adam knows the gradients' size.
TURN = 1.5  # The size of a step; see step_size.py. From 1 to 3 makes little difference.
LARGE = 1500  # A model can learn fewer sequences by heart, so they get smaller steps, in proportion.
SMALL = 400  # A target of fewer sequences takes as many steps as one of this size, to get past the warm-up.
FIRST_SOLVE = 1  # Its iteration.


class FastSettings(Settings):
    generated_walkers: ClassVar = {"repeats": 3}  # The first solve has nearly all of the gain there.

    curriculum: Curriculum = Field(
        (100,), description="For each stage of training, the percent of people kept, largest first."
    )
    repeats: Number = Field(8, gt=0, le=1e4, description="Clips that a stage draws, for each sequence.")
    batch_triplets: Count = Field(16, ge=1, le=4096, description="Pairs of clips in a batch, over all ranks.")
    lr: Optional[Number] = Field(None, gt=0, description="Adam's highest learning rate. Default: by the model.")
    weight_decay: Number = Field(0, ge=0, description="Adam's weight decay.")


@RECIPES.register("fast")
class FastRecipe(InstantRecipe):
    """Every stage begins as the instant recipe. All but the last then train."""

    Settings = FastSettings

    def __init__(self, settings: Any, embedder: Embedder, log: Callable[[str], None]) -> None:
        super().__init__(settings, embedder, log)
        self.stages = len(settings.curriculum) + 1
        # Biases, gains and pooling exponents have no size that a step could be in proportion to, so they stay.
        parameters = learnable(self.model)
        self.weights = [weight for weight in parameters if weight.ndim > 1] or parameters
        self._samplers: dict[int, PeopleSampler] = {}

    def without_last_layer(self) -> None:
        self.log(f"{type(self.model).__name__} does not end in a linear layer, so the fast recipe trains alone.")

    def solve(self, stage: int, mined: Mined) -> bool:
        """The rates are measured here, on the weights that training starts from."""
        solved = super().solve(stage, mined)
        if self.steps(stage, mined):
            mined["centres"] = self._centres(mined["person"][: len(self.train)])
            mined["rates"] = self._rates(stage, mined)
        return solved

    def steps(self, stage: int, mined: Mined) -> int:
        if stage == len(self.settings.curriculum):
            return 0
        return math.ceil(self.settings.repeats * max(len(self.train), SMALL) / self._batch_clips)

    def plan(self, stage: int, mined: Mined, step: int, rng: np.random.Generator) -> BatchPlan:
        if stage not in self._samplers:
            self._centres_on_device = mined["centres"].to(self.embedder.encoder.group.device)
            person, group = (mined[key][: len(self.train)].numpy() for key in ("person", "group"))
            self._samplers[stage] = PeopleSampler(person, group, self.settings.curriculum[stage] / 100)
        index, person = self._samplers[stage].draw(self._batch_clips // CLIPS_OF_A_PERSON, rng)
        labels = {
            "person": torch.from_numpy(person),
            "view": self.train.views[index].float(),
            "centres": self._centres_on_device,
        }
        return BatchPlan(index, rng.integers(self.starts[index]), draw_occlusions(rng, len(index), COATS, BAGS), labels)

    def loss(self, embeddings: Tensor, plan: BatchPlan) -> tuple[Tensor, dict[str, Tensor]]:
        person, view, centres = (label.to(embeddings.device, non_blocking=True) for label in plan.labels.values())
        strangers = person[:, None] != person
        contrast = part_contrast(embeddings, (~strangers).fill_diagonal_(False), strangers, TEMPERATURE)
        bias = view_bias(embeddings, view, strangers)
        entropy = centre_entropy(embeddings, person, centres, TEMPERATURE)
        terms = {"contrast": contrast.detach(), "centres": entropy.detach(), "view": bias.detach()}
        return contrast + entropy + bias, terms

    def optimizer(self) -> torch.optim.Optimizer:
        # Adam's usual eps would matter for large weights, whose gradients are small.
        return adam([{"params": [weight]} for weight in self.weights], 0.0, self.settings.weight_decay, eps=1e-12)

    def learning_rates(self, stage: int, mined: Mined, step: int) -> Sequence[float]:
        schedule = min(1, (step + 1) / WARM_UP) * (1 - step / self.steps(stage, mined))
        return (schedule * mined["rates"]).tolist()

    def callback(self) -> ScoreCheckpoint:
        """A small target can be learnt by heart, with too few held out to show it. Training must clearly win."""
        callback = super().callback()
        callback.preferred = FIRST_SOLVE if len(self.train) < LARGE else None
        return callback

    def cost(self) -> tuple[int, int, int]:
        return self.stages, sum(self.steps(stage, {}) for stage in range(self.stages)), self._batch_clips

    @property
    def _batch_clips(self) -> int:
        """Whole people, and at least two."""
        return CLIPS_OF_A_PERSON * max(2, math.ceil(2 * self.settings.batch_triplets / CLIPS_OF_A_PERSON))

    def _centres(self, person: Tensor) -> Tensor:
        """Each person's mean embedding. The layer is linear, so it is the embedding of their mean input."""
        features = self.embedder.features()
        means, _ = class_means(features.inputs[: len(person)], person)
        return features.embed_inputs(means).contiguous()

    def _rates(self, stage: int, mined: Mined) -> Tensor:
        if self.settings.lr:
            return torch.full((len(self.weights),), self.settings.lr, dtype=torch.float64)
        plan = self.plan(stage, mined, 0, np.random.default_rng(self.settings.seed))
        inputs = load_clips(self, plan, slice(None))
        turn = TURN * min(1, len(self.train) / LARGE)
        return rates_for(turn, self.embedder.encoder, self.weights, inputs, lambda found: self.loss(found, plan)[0])
