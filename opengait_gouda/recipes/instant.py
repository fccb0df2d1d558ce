"""One embedding pass, and a last layer solved for the people found. It takes no gradient and has no learning rate."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from ..engine.callbacks import SCCheckpoint, ScoreCheckpoint
from ..engine.recipe import Mined, Recipe
from ..engine.target import Stretches
from ..errors import GoudaError
from .names import RECIPES
from .people import score  # noqa: F401  (It registers the people score.)
from .people.discriminant import Discriminant
from .people.finding import find_people


@RECIPES.register("instant")
class InstantRecipe(Recipe):
    scores = ("people",)

    def mine(self, stage: int) -> Mined:
        features = self.embedder.features()
        # The first stage keeps the source's last layer, which is the prior of every solve, and the source's groups.
        first = self.earlier[0] if self.earlier else {"source_layer": features.weight()}
        discriminant = self._discriminant(first, len(self.train))
        people = find_people(features, self.target, discriminant, first.get("group"))
        mined = {"person": people.person, "group": people.group}
        if discriminant:
            mined["layer"] = discriminant.solve(people.person)
        return mined if self.earlier else {**mined, **first}

    def describe(self, mined: Mined) -> tuple[int, str]:
        return int(mined["person"].max()) + 1, "people"

    def solve(self, stage: int, mined: Mined) -> bool:
        layer = self.embedder.features().layer
        if layer:
            layer.write(mined.pop("layer"))
        elif stage == 0:
            self.without_last_layer()
        return layer is not None

    def without_last_layer(self) -> None:
        raise GoudaError(
            f"{type(self.model).__name__} does not end in a linear layer, so there is nothing to solve. "
            'Use "recipe: fast", which then trains alone.'
        )

    def refit(self, stage: int, mined: Mined) -> bool:
        layer, discriminant = self.embedder.features().layer, self._discriminant(self.earlier[0], len(mined["person"]))
        if layer and discriminant:
            layer.write(discriminant.solve(mined["person"]))
        return layer is not None

    def callback(self) -> SCCheckpoint:
        return ScoreCheckpoint("people", self.settings.neighbours, self.settings.similar_view)

    def embed_for_validation(self, stretches: Stretches, index: np.ndarray) -> Tensor:
        return self.embedder.features().embed(index)

    def _discriminant(self, first: Mined, stretches: int) -> Discriminant | None:
        features, views = self.embedder.features(), self.target.stretches.views
        return Discriminant(features, views, stretches, first["source_layer"]) if features.layer else None
