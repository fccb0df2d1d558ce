"""GOUDA as published: sections 3.2 to 3.5, with the paper's values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar, Optional

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from ..compute.tiles import Distances
from ..config import ClipFrames, Count, Curriculum, EmbedFrames, FrameStep, Number, Settings
from ..engine.embedder import Embedder
from ..engine.recipe import BatchPlan, Mined, Recipe, adam, learnable
from ..errors import GoudaError
from ..method.angles import widest_gap
from ..method.losses import GoudaLoss
from ..method.sampler import GoudaSampler
from ..method.triplets import Triplets, algorithm_1, share_of
from .names import RECIPES


class PaperSettings(Settings):
    # The paper's 1e-5 suits networks that are ten times the size and adapt for much longer.
    small_model: ClassVar = {"lr": 1e-4, "clip_frames": 8, "frame_step": 3, "embed_frames": 16}
    generated_walkers: ClassVar = {"lr": 5e-4, "repeats": 3, "checks_per_stage": 2, "frame_step": 1}

    margin: Number = Field(0.2, ge=0, le=2, description="m in Equations 2 and 3, and in Algorithm 1.")
    mining_margin: Optional[Number] = Field(None, ge=0, le=2, description="m in Algorithm 1, if it differs.")
    curriculum: Curriculum = Field((10, 25, 50, 100), description="q: the percent of triplets kept in each stage.")
    repeats: Number = Field(10, gt=0, le=1e4, description="How often a stage sees each triplet.")
    batch_triplets: Count = Field(32, ge=1, le=4096, description="Triplets in a batch, over all ranks.")
    gouda_weight: Number = Field(1, ge=0, description="Weight of Equation 2.")
    ssl_weight: Number = Field(1, ge=0, description="Weight of Equation 3.")
    lr: Number = Field(1e-5, gt=0, description="Adam's learning rate.")
    weight_decay: Number = Field(5e-4, ge=0, description="Adam's weight decay.")
    checks_per_stage: Count = Field(4, ge=0, le=1000, description="Validations in a stage; with 0, at the end only.")
    clip_frames: ClipFrames = Field(30, description="Frames in a training clip.")
    embed_frames: EmbedFrames = Field(720, description="Most frames embedded for mining and validation.")
    frame_step: FrameStep = Field(1, description="Take every nth frame, to save time on a CPU.")

    @model_validator(mode="after")
    def _has_a_loss(self) -> PaperSettings:
        if not self.gouda_weight + self.ssl_weight:
            raise ValueError("gouda_weight and ssl_weight are both 0, which leaves no loss")
        return self


@RECIPES.register("paper")
class PaperRecipe(Recipe):
    """The checkpoint is that of lowest SC. The people score only tells the user what that one may have lost."""

    Settings = PaperSettings
    scores = ("half_retrieval", "people")

    def __init__(self, settings: Any, embedder: Embedder, log: Callable[[str], None]) -> None:
        super().__init__(settings, embedder, log)
        self._refuse_unfit_target()
        self.stages = len(settings.curriculum)
        self.criterion = GoudaLoss(settings.margin, settings.gouda_weight, settings.ssl_weight)
        self._samplers: dict[int, GoudaSampler] = {}

    def mine(self, stage: int) -> Mined:
        settings = self.settings
        self.embedder.forget()  # What the people score embedded need not stay in memory beside D's embeddings.
        distances = Distances(self.embedder.embed(self.train), self.train.views, self.embedder.encoder.group.device)
        margin = settings.margin if settings.mining_margin is None else settings.mining_margin
        top = settings.curriculum[stage] / 100
        triplets = algorithm_1(distances, margin, settings.similar_view, settings.cross_view, top)
        if not len(triplets) and not stage:
            raise GoudaError(
                "There is no valid triplet: no sequence has a cross-view match and two similar-view sequences within "
                "the margin of it. Add sequences, widen similar_view, or check that the checkpoint is a trained one."
            )
        return {role: column.cpu() for role, column in vars(triplets).items()}

    def describe(self, mined: Mined) -> tuple[int, str]:
        return len(mined["anchor"]), "triplets"

    def steps(self, stage: int, mined: Mined) -> int:
        return len(self._sampler(stage, mined))

    def plan(self, stage: int, mined: Mined, step: int, rng: np.random.Generator) -> BatchPlan:
        index = self._sampler(stage, mined).batch(step)
        starts = self.starts[index]
        start = rng.integers(starts)
        # The anchor's second clip starts at another frame than its first, unless it has only one.
        shift = rng.integers(1, np.maximum(starts[:, 0], 2))
        start[:, 1] = (start[:, 0] + shift) % starts[:, 0]
        return BatchPlan(index.ravel(), start.ravel())

    def loss(self, embeddings: Tensor, plan: BatchPlan) -> tuple[Tensor, dict[str, Tensor]]:
        return self.criterion(embeddings)

    def optimizer(self) -> torch.optim.Optimizer:
        return adam([{"params": learnable(self.model)}], self.settings.lr, self.settings.weight_decay)

    def cost(self) -> tuple[int, int, int]:
        settings = self.settings
        triplets = [share_of(len(self.train), top / 100) for top in settings.curriculum]
        steps = sum(math.ceil(settings.repeats * count / settings.batch_triplets) for count in triplets)
        return self.stages + 1, steps, 4 * settings.batch_triplets  # The people score takes one more pass.

    def _sampler(self, stage: int, mined: Mined) -> GoudaSampler:
        if stage not in self._samplers:
            settings = self.settings
            sampler = GoudaSampler(self.train, settings.batch_triplets, settings.repeats, seed=settings.seed)
            sampler.set_triplets(Triplets(**mined), stage)
            self._samplers[stage] = sampler
        return self._samplers[stage]

    def _refuse_unfit_target(self) -> None:
        settings, held_out = self.settings, self.target.held_out
        if widest_gap(self.train.views) <= settings.cross_view:
            raise GoudaError(
                f"The target has one view only: no two of its {len(self.train):,} training sequences are more than "
                f"cross_view = {settings.cross_view:g} degrees apart. The paper's recipe needs other cameras or "
                "walking directions; the default recipe does not."
            )
        if len(held_out) <= settings.neighbours + 1 or widest_gap(held_out.views) <= settings.similar_view:
            raise GoudaError(
                f"There are too few subjects to hold out: the last {self.target.counts['held_out_subjects']} have "
                f"{len(held_out)} usable sequences, and SC needs over {settings.neighbours + 1}, in more than one "
                "view. Add subjects, or raise holdout."
            )
