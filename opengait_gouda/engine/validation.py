"""Measuring a checkpoint on the held-out subjects, without their identities."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from ..config import Settings
from ..data.clips import Clips
from ..errors import GoudaError
from ..method.criterion import chance_criterion, half_retrieval, similar_neighbours
from ..registry import Registry
from .callbacks import Check
from .embedder import Embedder

LEAST = 512  # Fewer sequences cannot show a change of a few percent.
CLEAR_BIAS = 3  # Standard errors above chance.
CLEAR_LOSS = 0.02  # A score that falls by less may have done so by the choice of frames.


class Validation:
    """The held-out stretches. Where they are few, training stretches follow them, except in SC.

    Attributes:
        index: their places among the target's stretches.
        held_out: how many of them are held out.
        memory: what a score found with the source model. It is stored with the run, as tensors and numbers.
    """

    def __init__(self, embedder: Embedder, settings: Settings) -> None:
        self.embedder, self.settings, self.target = embedder, settings, embedder.target
        train, everyone = len(self.target.train), len(self.target.stretches)
        if everyone <= settings.neighbours + 1:
            raise GoudaError(f"The target has only {everyone} usable sequences, too few to adapt on. Add more.")
        self.held_out = everyone - train
        added = min(train, max(0, LEAST - self.held_out))
        self.index = np.concatenate([np.arange(train, everyone), np.arange(added)])
        self.stretches = self.target.stretches.select(self.index)
        # Equation 1 needs more than K sequences.
        self.for_sc = slice(self.held_out if self.held_out > settings.neighbours + 1 else None)
        self.memory: dict[str, Any] = {}

    def chance(self) -> float:
        """SC of a model whose neighbours have nothing to do with views."""
        views = self.stretches.views[self.for_sc]
        return chance_criterion(views, self.settings.neighbours, self.settings.similar_view)

    def is_view_biased(self, embeddings: Tensor) -> bool:
        arguments = (self.stretches.views, self.settings.neighbours, self.settings.similar_view)
        counts = similar_neighbours(embeddings, *arguments)
        standard_error = counts.std() / len(counts) ** 0.5
        return bool(counts.mean() > chance_criterion(*arguments) + CLEAR_BIAS * standard_error + 1e-9)


# A score takes the validation set and its embeddings. Higher is better. Its docstring's first line names it to users.
Score = Callable[[Validation, Tensor], float]
SCORES: Registry[Score] = Registry("scores", "validation score")


@SCORES.register("half_retrieval")
def halves_score(validation: Validation, embeddings: Tensor) -> float:
    """Retrieval of a sequence's other half"""
    embedder = validation.embedder
    clips = Clips(max(1, min(embedder.clips.frames // 2, embedder.training_clips.frames)), embedder.clips.step)
    first, second = (embedder.embed(half, "Validating", clips) for half in validation.stretches.halves())
    return half_retrieval(first, second, validation.stretches.views, validation.settings.similar_view)


def losses_found(source: Check, chosen: Check) -> list[str]:
    """A sentence for each score in which the chosen model is clearly behind the source."""
    return [
        f"{(SCORES[name].__doc__ or name).splitlines()[0].rstrip('.')} fell from {before:.3f} to {after:.3f}."
        for name, before in source.scores.items()
        if (after := chosen.scores[name]) < before - CLEAR_LOSS
    ]
