"""The `body_shape` and `novel_view` blocks."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, Optional

from pydantic import Field, field_validator

from ..config import Block, Count, Number


class BodyShapeBlock(Block):
    priors: Optional[Path] = Field(
        None, description="A table, SMPLify-X results or Gait3D's SMPL pickles. Training only."
    )
    betas: Count = Field(10, ge=1, le=400, description="The length of a shape vector.")
    distillation: Literal["crd", "rkd", "hint", "l2", "nst"] = Field(
        "crd", description="The loss: crd, rkd, hint, l2 or nst."
    )
    weight: Number = Field(1, ge=0, description="Its weight beside the identity losses.")
    fusion: Literal["shift", "max", "average", "rnn", "lstm", "gru"] = Field(
        "shift", description="Over time: shift, max, average, rnn, lstm or gru."
    )
    shift: Number = Field(0.125, ge=0, le=0.5, description="The share of channels taken from each neighbouring frame.")
    export: Optional[Path] = Field(None, description="A table that the test phase fills with inferred betas.")


class NovelViewBlock(Block):
    train_views: tuple[Count, ...] = Field(
        (0, 18, 36, 54, 72, 90), description="2 to 6 of CASIA-B's views up to 90. The test is on 108 to 180."
    )

    @field_validator("train_views")
    @classmethod
    def _on_one_side(cls, views: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(views)) < 2 or not set(views) <= set(range(0, 91, 18)):
            raise ValueError("give at least two of 0, 18, 36, 54, 72 and 90, with no leading zeros")
        return views

    def keeps(self, folder: str, train: bool) -> bool:
        return folder in {f"{view:03d}" for view in (self.train_views if train else range(108, 181, 18))}
