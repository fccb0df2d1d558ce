"""The fast recipe: match across all views, then contrast small groups of matches."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..method.losses import part_contrast
from ..method.matches import match_sequences
from .recipe import Draw, Mined, Recipe

K = dict(group=4, tau=0.1, coat=0.0, bag=0.0, warp=0.0, warm=0.05, rel=0, self_=1)


class FastRecipe(Recipe):
    _graph: tuple[int, np.ndarray, np.ndarray] | None = None

    def mine(self, stage: int) -> Mined:
        pairs = match_sequences(self.embed(), self.train.views, self.encoder.team)
        keep = math.ceil(len(pairs.anchor) * self.settings.curriculum[stage] / 100)
        return {name: column[:keep].clone() for name, column in vars(pairs).items()}

    def steps(self, stage: int, mined: int) -> int:
        stages = len(self.settings.curriculum)
        return self.settings.steps * (stage + 1) // stages - self.settings.steps * stage // stages

    def learning_rate(self, iteration: int) -> float:
        done = (iteration + 0.5) / self.settings.steps
        return self.settings.lr * min(done / K["warm"], (1 - done) / (1 - K["warm"]))

    def draw(self, stage: int, mined: Mined, step: int, rng: np.random.Generator) -> Draw:
        count = len(self.train)
        if not self._graph or self._graph[0] != stage:
            a, b, me = mined["anchor"].numpy(), mined["positive"].numpy(), np.arange(count)
            keys = np.unique(np.concatenate([a * count + b, b * count + a, me * count + me]))
            self._graph = stage, keys, np.searchsorted(keys, np.arange(count + 1) * count)
        _, keys, first = self._graph
        degree = np.diff(first)
        weight = np.where(degree > 1, 1.0, 0.1 * K["self_"] + 1e-9)
        seeds = rng.choice(count, 2 * self.settings.batch_triplets // K["group"], p=weight / weight.sum())
        groups = []
        for seed in seeds:
            others = rng.permutation(keys[first[seed] : first[seed + 1]] % count)
            groups.append(np.resize(np.concatenate([[seed], others[others != seed]]), K["group"]))
        index = np.concatenate(groups)
        wanted = index[:, None] * count + index
        linked = keys[np.searchsorted(keys, wanted).clip(max=len(keys) - 1)] == wanted
        group = np.arange(len(index)) // K["group"]
        positive = linked | (group[:, None] == group)
        negative = (positive.astype(np.float32) @ positive) == 0
        np.fill_diagonal(positive, False)
        dice = torch.from_numpy(rng.random((len(index), 12), np.float32))
        return Draw(index, rng.integers(self.starts[index]), partial(_loss, positive, negative), partial(_augment, dice))


def _loss(positive: np.ndarray, negative: np.ndarray, embeddings: Tensor) -> dict[str, Tensor]:
    masks = (torch.from_numpy(mask).to(embeddings.device, non_blocking=True) for mask in (positive, negative))
    return {"contrast": part_contrast(embeddings, *masks, K["tau"])}


def _augment(dice: Tensor, clips: Tensor, rows: slice) -> Tensor:
    from ..method.disguises import warped, with_bag, with_coat

    dice = dice[rows]
    if (m := dice[:, 0] < K["coat"]).any():
        clips[m] = with_coat(clips[m], 0.5 + 0.2 * dice[m, 1])
    if (m := dice[:, 0] < K["coat"] / 2).any():
        clips[m] = with_coat(clips[m], 0.5 + 0.2 * dice[m, 1])
    if (m := dice[:, 2] < K["bag"]).any():
        clips[m] = with_bag(clips[m], torch.tensor([-0.13, 0.3, 0.04, 0.06]) + dice[m, 3:7] * torch.tensor([0.26, 0.28, 0.05, 0.06]))
    if (m := dice[:, 7] < K["warp"]).any():
        clips[m] = warped(clips[m], (dice[m, 8:] - 0.5).view(-1, 2, 2) * torch.tensor([[0.1, 0.1], [0.1, 0.03]]))
    return clips
