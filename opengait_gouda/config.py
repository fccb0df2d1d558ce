"""The `gouda` block as one validated model. Every default of the bare block is the paper's."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Optional, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from .errors import GoudaError, nearest, refuse


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("input should be a number")
    return value


Count = Annotated[int, BeforeValidator(_no_bool)]
Number = Annotated[float, BeforeValidator(_no_bool)]
Percent = Annotated[Number, Field(gt=0, le=100)]

# What "recipe: fast" changes, unless the block says otherwise.
FAST = {
    "curriculum": (100, 100),
    "repeats": 2,
    "batch_triplets": 16,
    "lr": 2e-3,
    "weight_decay": 0.0,
    "embed_frames": 30,
    "checks_per_stage": 0,
}


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)


class Settings(Block):
    """What `adapt` takes as keywords."""

    recipe: Literal["paper", "fast"] = Field("paper", description="paper, the method as published, or fast.")
    margin: Number = Field(0.2, ge=0, le=2, description="m in Equations 2 and 3, and in Algorithm 1.")
    mining_margin: Optional[Number] = Field(None, ge=0, le=2, description="m in Algorithm 1, if it differs.")
    similar_view: Number = Field(10, gt=0, le=180, description="Ts: smaller gaps are similar views.")
    cross_view: Number = Field(20, gt=0, lt=180, description="Tc: larger gaps are cross views.")
    curriculum: tuple[Percent, ...] = Field(
        (10, 25, 50, 100), min_length=1, max_length=100, description="q: the percent kept in each stage."
    )
    repeats: Number = Field(
        10,
        gt=0,
        le=1e4,
        description="How often a stage sees each triplet; in the fast recipe, each sequence.",
    )
    batch_triplets: Count = Field(
        32, ge=1, le=4096, description="Triplets in a batch, over all ranks; pairs in the fast recipe."
    )
    gouda_weight: Number = Field(1, ge=0, description="Weight of Equation 2.")
    ssl_weight: Number = Field(1, ge=0, description="Weight of Equation 3.")
    lr: Number = Field(1e-5, gt=0, description="Adam's learning rate.")
    weight_decay: Number = Field(5e-4, ge=0, description="Adam's weight decay.")
    neighbours: Count = Field(5, ge=1, description="K in Equation 1.")
    holdout: Number = Field(10, gt=0, lt=100, description="The last percent of subjects, kept for SC.")
    checks_per_stage: Count = Field(4, ge=0, le=1000, description="How often SC is measured; with 0, at the end only.")
    freeze_batch_norm: bool = Field(True, description="Keep BatchNorm's statistics as the source left them.")
    clip_frames: Count = Field(30, ge=1, le=1000, description="Frames in a training clip.")
    embed_frames: Count = Field(720, ge=1, le=10_000, description="Most frames embedded for mining and SC.")
    frame_step: Count = Field(1, ge=1, le=100, description="Take every nth frame, to save time on a CPU.")
    frame_height: Count = Field(64, ge=16, le=512, description="The height that the model was trained on.")
    min_confidence: Number = Field(0.5, ge=0, le=1, description="Less confident views are left out.")
    precision: Literal["auto", "float32"] = Field(
        "auto", description="auto (bfloat16 where the processor has it) or float32. Scoring is float32."
    )
    seed: Count = Field(0, ge=0, lt=2**32, description="Fixes the batches, clips and augmentations.")

    @model_validator(mode="before")
    @classmethod
    def _recipe_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {**FAST, **values} if values.get("recipe") == "fast" else values

    @model_validator(mode="after")
    def _consistent(self) -> Settings:
        if self.similar_view > self.cross_view:
            raise ValueError(f"similar_view ({self.similar_view:g}) must not exceed cross_view ({self.cross_view:g})")
        if not self.gouda_weight + self.ssl_weight:
            raise ValueError("gouda_weight and ssl_weight are both 0, which leaves no loss")
        if self.curriculum[-1] <= 1:
            raise ValueError("curriculum is in percent, as in [10, 25, 50, 100]")
        other = ["margin", "mining_margin", "gouda_weight", "ssl_weight"] if self.recipe == "fast" else []
        if idle := [key for key in other if getattr(self, key) != Settings.model_fields[key].default]:
            raise ValueError(f'{" and ".join(idle)} would have no effect under "recipe: {self.recipe}"')
        return self


class GoudaBlock(Settings):
    """The block in an OpenGait config: the settings, and where things are."""

    source_checkpoint: Path = Field(description="The model to adapt.")
    source_dataset: Optional[str] = Field(
        None,
        description="The source's data set, by which GaitGL picks its layers. Default: from the checkpoint.",
    )
    views: Optional[str] = Field(
        None, description="folders, silhouettes, keypoints, pose3d, mhformer, or the path of a table."
    )
    poses: Optional[Path] = Field(None, description="The root of the poses, for the last three of those.")
    mhformer_checkpoint: Optional[str] = Field(None, description="A path or URL, for mhformer.")
    output: Optional[Path] = Field(None, description="The run folder. Default: in OpenGait's output tree.")


B = TypeVar("B", bound=Block)


def parse(model: type[B], values: Any, name: str = "gouda") -> B:
    """Validate a block, naming every bad key and value at once. A key left empty takes its default."""
    if values is not None and not isinstance(values, Mapping):
        raise GoudaError(f'{name}: expected indented "key: value" lines below it, but found {values!r}.')
    faults = []
    try:
        return model.model_validate({str(key): value for key, value in (values or {}).items() if value is not None})
    except ValidationError as error:
        for fault in error.errors():
            where = ".".join(map(str, (name, *fault["loc"])))
            reason = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                guess = nearest(str(fault["loc"][-1]), model.model_fields)
                faults.append(f'{where} is not a setting. Did you mean "{guess}"?')
            elif fault["type"] == "missing":
                faults.append(f"{where} is required.")
            else:
                given = f", but is {fault['input']!r:.80}" if fault["loc"] else ""
                faults.append(f"{where}: {reason[0].lower()}{reason[1:]}{given}.")
    refuse(faults)
    raise AssertionError("a validation error has at least one fault")
