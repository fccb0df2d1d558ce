"""The fast recipe: match across all views, then contrast small groups of matches."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..method.losses import part_contrast, view_bias
from ..method.matches import match_sequences
from .recipe import Draw, Mined, Recipe

GROUP = 4  # Clips of one person in a batch.
TEMPERATURE = 0.1
WARM_UP = 60  # Steps.
SMALL = 1000  # A target of fewer sequences takes as many steps as one of this size.
# The ranges of a bag's centre and half-axes.
_BAG_LOW, _BAG_HIGH = np.array([[-0.13, 0.3, 0.04, 0.06], [0.13, 0.58, 0.09, 0.12]], np.float32)


class FastRecipe(Recipe):
    coats, bags = 0.3, 0.2  # The share of clips that get each.
    view_weight, least_trust = 1.0, 0.15
    _graph: tuple[int, np.ndarray] | None = None

    def match(self) -> Mined:
        return vars(match_sequences(self.embed(), self.train.views, self.settings.cross_view, self.encoder.team))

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
        return Draw(
            index,
            rng.integers(self.starts[index]),
            objective,
            partial(self._disguise, rng.random((len(index), 7), np.float32)),
        )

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
        positive, negative, angles = map(self._sent, (related, strangers, views))
        return {
            "contrast": part_contrast(embeddings, positive, negative, TEMPERATURE),
            "view": view_weight * view_bias(embeddings, angles, negative),
        }

    def _disguise(self, dice: np.ndarray, clips: Tensor, rows: slice) -> Tensor:
        """The dice were thrown on the host, so choosing clips does not wait for the device."""
        from ..method.disguises import with_bag, with_coat  # kornia takes a while to import.

        coat, hem, bag, shape = dice[rows, 0], dice[rows, 1], dice[rows, 2], dice[rows, 3:]
        for pixels in (1, 2):
            if len(chosen := np.flatnonzero((coat < self.coats) & ((coat < self.coats / 2) == (pixels == 1)))):
                at = self._sent(chosen)
                clips[at] = with_coat(clips[at], self._sent(0.5 + 0.2 * hem[chosen]), pixels)
        if len(chosen := np.flatnonzero(bag < self.bags)):
            at = self._sent(chosen)
            clips[at] = with_bag(clips[at], self._sent(_BAG_LOW + shape[chosen] * (_BAG_HIGH - _BAG_LOW)))
        return clips

    def _sent(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.encoder.team.device, non_blocking=True)
