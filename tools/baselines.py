"""What the recipes are compared with. Those marked as reading labels are ceilings, not methods."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from opengait_gouda.data.clips import Clips
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine.fast import FastRecipe
from opengait_gouda.engine.recipe import Mined, PaperRecipe, Recipe
from opengait_gouda.method.matches import match_sequences
from opengait_gouda.method.similarity import TILE, dot, unit_parts, unit_rows


def reestimate_batch_norm(model: nn.Module, train: Sequences) -> None:
    device = next(model.parameters()).device
    batches = np.array_split(np.random.default_rng(0).permutation(len(train)), math.ceil(len(train) / 64))
    clips = (np.stack([Clips(16, 3).take(train[at], 0) for at in batch]) for batch in batches)
    torch.optim.swa_utils.update_bn((torch.from_numpy(stack).to(device) / 255 for stack in clips), model)


def centred(embeddings: Tensor, views: np.ndarray) -> Tensor:
    """Subtract each view's mean at test time, which needs the test set's views."""
    parts = unit_parts(embeddings)
    for view in np.unique(views):
        parts[views == view] -= parts[views == view].mean(0)
    return parts


def subjects(recipe: Recipe) -> np.ndarray:
    return np.array([name.partition("/")[0] for name in recipe.train.names])


class NearestNeighbours(FastRecipe):
    """After TraND (Zheng et al., 2021): pull in each sequence's nearest neighbour, whatever its view.

    The loss, augmentations and schedule are the fast recipe's, so only the mining differs.
    """

    def match(self) -> Mined:
        rows, nearest, entropy = unit_rows(self.embed()), [], []
        for start in range(0, len(rows), TILE):
            similarity = dot(rows[start : start + TILE], rows)
            similarity.diagonal(start).fill_(-1)
            nearest.append(similarity.argmax(1))
            entropy.append(torch.special.entr((similarity / 0.1).softmax(1)).sum(1))
        order = torch.cat(entropy).argsort()
        return {"anchor": order, "positive": torch.cat(nearest)[order]}


class TrueIdentities(FastRecipe):
    """Reads labels: the fast recipe with every true pair and no other."""

    def match(self) -> Mined:
        people = subjects(self)
        pairs = [torch.combinations(torch.from_numpy(np.flatnonzero(people == person))) for person in np.unique(people)]
        shuffled = torch.cat(pairs)[torch.randperm(sum(map(len, pairs)), generator=torch.Generator().manual_seed(0))]
        return {"anchor": shuffled[:, 0], "positive": shuffled[:, 1]}


class Oracle(PaperRecipe):
    """Reads labels: Table 3's oracle, which keeps only the selected triplets that are correct."""

    def mine(self, stage: int) -> Mined:
        mined, people = super().mine(stage), subjects(self)
        anchor, positive, negative = (people[mined[role].numpy()] for role in ("anchor", "positive", "negative"))
        return {name: column[(anchor == positive) & (anchor != negative)] for name, column in mined.items()}


def without(**changes: object) -> type[Recipe]:
    return type("Ablated", (FastRecipe,), changes)


def matching(**options: bool) -> Callable[[Recipe], Mined]:
    return lambda r: vars(match_sequences(r.embed(), r.train.views, r.settings.cross_view, r.encoder.group, **options))


# The recipe whose settings each takes, and its class.
RECIPES: dict[str, tuple[str, type[Recipe] | None]] = {
    "paper": ("paper", None),
    "fast": ("fast", None),
    "nearest": ("fast", NearestNeighbours),
    "identities": ("fast", TrueIdentities),
    "without disguises": ("fast", without(coats=0, bags=0)),
    "without view loss": ("fast", without(view_weight=0)),
    "without retreat": ("fast", without(retreat=0)),
    "without averaging": ("fast", without(match=matching(average=False))),
    "oracle": ("paper", Oracle),
}
