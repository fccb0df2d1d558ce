"""The fast recipe: match across all views, then contrast small groups of matches."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..data.occlusions import draw_occlusions, occlude
from ..method.losses import part_contrast, view_bias
from ..method.matches import match_sequences
from .recipe import Draw, Mined, Recipe

GROUP = 4  # Clips of one person in a batch.
TEMPERATURE = 0.1
WARM_UP = 60  # Steps.
SMALL = 1000  # A target of fewer sequences takes as many steps as one of this size.


class FastRecipe(Recipe):
    coats, bags = 0.3, 0.2  # The share of clips that get each.
    retreat = 0.2
    view_weight, least_trust = 1.0, 0.15
    _graph: tuple[int, np.ndarray] | None = None

    def match(self) -> Mined:
        return vars(match_sequences(self.embed(), self.train.views, self.settings.cross_view, self.encoder.group))

    def mine(self, stage: int) -> Mined:
        """The best matches, after the certain ones: consecutive stretches of one walk."""
        pairs = self.match()
        keep = math.ceil(len(pairs["anchor"]) * self.settings.curriculum[stage] / 100)
        turns = torch.from_numpy(np.flatnonzero(np.diff(self.train.origin) == 0))
        return {role: torch.cat([turns + at, pairs[role][:keep]]) for at, role in enumerate(("anchor", "positive"))}

    def steps(self, stage: int, mined: int) -> int:
        return math.ceil(self.settings.repeats * max(len(self.train), SMALL) / (2 * self.settings.batch_triplets))

    def learning_rate(self, iteration: int, mined: Mined) -> float:
        total = self.steps(0, 0) * len(self.settings.curriculum)
        return self.settings.lr * self.trust(mined) * min(1, (iteration + 1) / WARM_UP) * (1 - iteration / total)

    def trust(self, mined: Mined) -> float:
        """Few pairs also means doubtful ones. The recipe then learns slowly, and mostly from the view loss."""
        return min(1, max(self.least_trust, len(mined["anchor"]) / len(self.train)))

    def draw(self, stage: int, mined: Mined, step: int, rng: np.random.Generator) -> Draw:
        """Random sequences, each with some of its matches. One that has none is its own match, in another clip."""
        count, edges = len(self.train), self._edges(stage, mined)
        groups = []
        for seed in rng.integers(count, size=math.ceil(2 * self.settings.batch_triplets / GROUP)):
            matches = edges[slice(*np.searchsorted(edges, [seed * count, (seed + 1) * count]))] % count
            groups.append(np.resize([seed, *rng.choice(matches, min(len(matches), GROUP - 1), replace=False)], GROUP))
        index = np.concatenate(groups)

        wanted, group = index[:, None] * count + index, np.arange(len(index)) // GROUP
        related = (
            (edges[np.searchsorted(edges, wanted)] == wanted) | (group[:, None] == group) | (index[:, None] == index)
        )
        strangers = ~(related @ related)  # A match's match may well be the same person.
        np.fill_diagonal(related, False)
        objective = partial(
            self._losses,
            self.view_weight / self.trust(mined),
            related,
            strangers,
            self.train.views.numpy()[index].astype(np.float32),
        )
        start, dice = rng.integers(self.starts[index]), draw_occlusions(rng, len(index))
        return Draw(index, start, objective, lambda clips, rows: occlude(clips, dice[rows], self.coats, self.bags))

    def _edges(self, stage: int, mined: Mined) -> np.ndarray:
        """Every pair, both ways round, as sorted numbers, and one past the last so that a search always lands."""
        graph, count = self._graph, len(self.train)
        if graph is None or graph[0] != stage:
            a, b = mined["anchor"].numpy(), mined["positive"].numpy()
            graph = self._graph = (
                stage,
                np.unique(np.concatenate([a * count + b, b * count + a, [count * count]])),
            )
        return graph[1]

    def _losses(
        self, view_weight: float, related: np.ndarray, strangers: np.ndarray, views: np.ndarray, embeddings: Tensor
    ) -> dict[str, Tensor]:
        positive, negative, angles = (
            torch.from_numpy(array).to(embeddings.device, non_blocking=True) for array in (related, strangers, views)
        )
        return {
            "contrast": part_contrast(embeddings, positive, negative, TEMPERATURE),
            "view": view_weight * view_bias(embeddings, angles, negative),
        }
