"""From a recipe's plans to clips, read ahead of the model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..data.prefetch import prefetch
from ..errors import GoudaError
from ..progress import track
from .encoder import Inputs
from .history import Stage
from .recipe import BatchPlan, Recipe


@dataclass(frozen=True)
class Batch:
    plan: BatchPlan
    rows: slice  # This rank's share of the plan.
    inputs: Inputs


def stage_batches(recipe: Recipe, number: int, stage: Stage, first: int) -> Iterator[Batch]:
    """From iteration `first` to the stage's end. A batch follows from the seed, the iteration and what was mined."""
    encoder = recipe.embedder.encoder
    rank, ranks = encoder.group.rank, encoder.group.size

    def load(iteration: int) -> Batch:
        rng = np.random.default_rng([recipe.settings.seed, iteration])
        plan = recipe.plan(number, stage.mined, iteration - stage.start, rng)
        count = len(plan.index)
        if count < ranks:
            raise GoudaError(f"A batch has {count} clips, fewer than the {ranks} processes. Raise batch_triplets.")
        rows = slice(count * rank // ranks, count * (rank + 1) // ranks)
        return Batch(plan, rows, load_clips(recipe, plan, rows))

    iterations = range(first, stage.end)
    return track(prefetch(load, iterations, encoder.workers), f"Stage {number + 1}", len(iterations))


def load_clips(recipe: Recipe, plan: BatchPlan, rows: slice) -> Inputs:
    take = recipe.embedder.training_clips.take
    clips = [take(recipe.train[at], start) for at, start in zip(plan.index[rows], plan.start[rows])]
    if plan.occlusions:
        clips = [occlusion.painted(clip) for occlusion, clip in zip(plan.occlusions[rows], clips)]
    return recipe.embedder.encoder.collate(clips)
