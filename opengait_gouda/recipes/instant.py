"""One embedding pass, and a last layer solved for the people found. It takes no gradient and has no learning rate."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from ..engine.callbacks import ScoreCheckpoint
from ..engine.recipe import Mined, Recipe
from ..engine.target import Stretches
from ..engine.validation import CLEAR_LOSS
from ..errors import GoudaError
from .names import RECIPES
from .people import score  # noqa: F401  (It registers the people score.)
from .people.discriminant import Discriminant
from .people.finding import find_people


@RECIPES.register("instant")
class InstantRecipe(Recipe):
    scores = ("people",)
    discriminant: Discriminant | None = None

    def mine(self, stage: int) -> Mined:
        """Each stage keeps the layer as it found it. The first one's is the source's, and the prior of every solve."""
        features = self.embedder.features()
        first = self.earlier[0] if self.earlier else {"layer": features.weight()}
        self.discriminant = self._discriminant(first, len(self.train))
        people = find_people(features, self.target, self.discriminant, first.get("group"))
        return {"person": people.person, "group": people.group, "layer": features.weight()}

    def describe(self, mined: Mined) -> tuple[int, str]:
        return int(mined["person"].max()) + 1, "people"

    def solve(self, stage: int, mined: Mined) -> bool:
        discriminant, self.discriminant = self.discriminant, None  # It would keep the target's features in memory.
        if stage == 0 and not discriminant:
            self.without_last_layer()
        return self._write(discriminant, stage, mined)

    def without_last_layer(self) -> None:
        raise GoudaError(
            f"{type(self.model).__name__} does not end in a linear layer, so there is nothing to solve. "
            'Use "recipe: fast", which then trains alone.'
        )

    def refit(self, stage: int, mined: Mined) -> bool:
        return self._write(self._discriminant(self.earlier[0], len(self.target.stretches)), stage, mined)

    def callback(self) -> ScoreCheckpoint:
        """The source defined the people, which flatters the checkpoints near it. So only a clear loss counts."""
        return ScoreCheckpoint("people", self.settings.neighbours, self.settings.similar_view, tolerance=CLEAR_LOSS)

    def embed_for_validation(self, stretches: Stretches, index: np.ndarray) -> Tensor:
        return self.embedder.features().embed(index)

    def _discriminant(self, first: Mined, stretches: int) -> Discriminant | None:
        features, views = self.embedder.features(), self.target.stretches.views
        return Discriminant(features, views, stretches, first["layer"]) if features.layer else None

    def _write(self, discriminant: Discriminant | None, stage: int, mined: Mined) -> bool:
        layer = self.embedder.features().layer
        if not (layer and discriminant):
            return False
        layer.write(discriminant.solve(mined["person"], trained=mined["layer"] if stage else None))
        return True
