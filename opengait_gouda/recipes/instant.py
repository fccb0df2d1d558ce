"""One embedding pass, and a last layer solved for the people found. It takes no gradient and has no learning rate."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from ..engine.callbacks import SCCheckpoint, ScoreCheckpoint
from ..engine.recipe import Mined, Recipe
from ..engine.target import Stretches
from ..errors import GoudaError
from ..method.angles import view_bins
from .names import RECIPES
from .people import score  # noqa: F401  (It registers the people score.)
from .people.discriminant import Discriminant
from .people.finding import find_people


@RECIPES.register("instant")
class InstantRecipe(Recipe):
    scores = ("half_retrieval", "people")

    def mine(self, stage: int) -> Mined:
        return vars(find_people(self.embedder.features(), self.target))

    def describe(self, mined: Mined) -> tuple[int, str]:
        return int(mined["person"].max()) + 1, "people"

    def solve(self, stage: int, mined: Mined) -> bool:
        if self._solve(mined, len(self.train)):
            return True
        return self.without_last_layer(stage)

    def without_last_layer(self, stage: int) -> bool:
        raise GoudaError(
            f"{type(self.model).__name__} does not end in a linear layer, so there is nothing to solve. "
            'Use "recipe: fast", which then trains alone.'
        )

    def refit(self, stage: int, mined: Mined) -> bool:
        return self._solve(mined, len(self.target.stretches))

    def callback(self) -> SCCheckpoint:
        return ScoreCheckpoint("people", self.settings.neighbours, self.settings.similar_view)

    def embed_for_validation(self, stretches: Stretches, index: np.ndarray) -> Tensor:
        return self.embedder.features().embed(index)

    def _solve(self, mined: Mined, stretches: int) -> bool:
        features = self.embedder.features()
        if features.layer:
            discriminant = Discriminant(features, view_bins(self.target.stretches.views), stretches)
            features.layer.write(discriminant.solve(mined["person"]))
        return features.layer is not None
