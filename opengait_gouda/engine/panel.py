"""Measuring a checkpoint on the held-out subjects, without their identities."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..config import Settings
from ..data.clips import Clips
from ..data.occlusions import draw_occlusions, occlude
from ..method.criterion import chance_criterion, half_retrieval, match_recall, resemblances, similar_neighbours, variety
from ..method.matches import Pairs, match_sequences
from .encoder import Encoder
from .selection import Check
from .target import Target

LEAST = 512
MEMORISABLE = 1000  # A model can learn a target of fewer sequences by heart.


class Panel:
    """The held-out sequences. Where they are too few to show damage, training sequences join them, except in SC."""

    def __init__(self, target: Target, encoder: Encoder, settings: Settings) -> None:
        self.encoder, self.settings, self.held_out = encoder, settings, len(target.held_out)
        self.stretches = target.held_out.topped_up(target.train, LEAST)
        self.chance, self._chance_of_all = (
            chance_criterion(part.views, settings.neighbours, settings.similar_view)
            for part in (target.held_out, self.stretches)
        )
        self.half_clips = Clips(max(1, min(settings.embed_frames // 2, settings.clip_frames)), settings.frame_step)
        self.small = len(target.train) + self.held_out < MEMORISABLE
        # Both are found once, by the source model.
        self.matches: dict[str, Tensor] = {}
        self.resemblances: Tensor | None = None

    def measure(self, iteration: int) -> tuple[Check, Tensor]:
        """The check, and the embeddings that SC was measured on."""
        s, group, views, held = self.settings, self.encoder.group, self.stretches.views, slice(self.held_out)
        embeddings = self.encoder.embed(self.stretches, Clips(s.embed_frames, s.frame_step), "Measuring SC")
        counts = similar_neighbours(embeddings, views, s.neighbours, s.similar_view, group)
        bias = (counts.mean() - self._chance_of_all) * len(counts) ** 0.5 / counts.std().clamp(min=1e-3)
        if self.held_out < len(views):
            counts = similar_neighbours(embeddings[held], views[held], s.neighbours, s.similar_view, group)
        self.matches = self.matches or vars(match_sequences(embeddings, views, s.cross_view, group))

        first, second = self.stretches.halves()
        embed = partial(self.encoder.embed, clips=self.half_clips, description="Checking identity")
        dice = draw_occlusions(np.random.default_rng(0), len(views))
        gallery, plain = embed(first), embed(second)
        coated = embed(second, change=lambda frames, index: occlude(frames, dice[index], coats=1, bags=0))
        laden = embed(second, change=lambda frames, index: occlude(frames, dice[index], coats=0, bags=1))
        identity = half_retrieval(gallery, plain, views, s.similar_view, group).nanmean().nan_to_num(0.5)
        recall = match_recall([plain, coated, laden], gallery, views, Pairs(**self.matches), group)
        # Ranks must agree to the last bit.
        spread, likeness = group.collect((variety(embeddings, views), self._likeness(embeddings)))[0]
        check = Check(iteration, float(counts.mean()), float(bias), float(identity), recall, spread, likeness)
        return check, embeddings[held]

    def _likeness(self, embeddings: Tensor) -> float | None:
        if not self.small:
            return None
        now = resemblances(embeddings, self.stretches.views)
        if self.resemblances is None:
            self.resemblances = now
        return float(torch.cosine_similarity(now, self.resemblances, dim=0))
