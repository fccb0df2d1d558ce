"""The keys of the `gouda` block that every recipe shares, as validated models."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Optional, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from .errors import GoudaError, nearest, refuse


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("input should be a number")
    return value


def _names(value: Any) -> Any:
    """One name stands for a list of one."""
    names = value if isinstance(value, (list, tuple)) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ValueError('put names in quotes, as in ["007", "010"], since YAML reads 010 as the number 8')
    return names


def _in_percent(curriculum: tuple[float, ...]) -> tuple[float, ...]:
    if curriculum[-1] <= 1:
        raise ValueError("it is in percent, as in [10, 25, 50, 100]")
    return curriculum


Count = Annotated[int, BeforeValidator(_no_bool)]
Number = Annotated[float, BeforeValidator(_no_bool)]
Percent = Annotated[Number, Field(gt=0, le=100)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
ClipFrames = Annotated[Count, Field(ge=1, le=1000)]
EmbedFrames = Annotated[Count, Field(ge=1, le=10_000)]
FrameStep = Annotated[Count, Field(ge=1, le=100)]
Curriculum = Annotated[tuple[Percent, ...], Field(min_length=1, max_length=100), AfterValidator(_in_percent)]


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)


class Settings(Block):
    """What the engine reads. A recipe adds its own in a subclass, and `adapt` takes them all as keywords."""

    # What the demo changes: for the bundled model on a CPU, and on top of that for its generated walkers.
    small_model: ClassVar[dict[str, Any]] = {}
    generated_walkers: ClassVar[dict[str, Any]] = {}

    recipe: str = Field("", description="The recipe's name.")
    similar_view: Number = Field(10, gt=0, le=180, description="Ts: smaller gaps are similar views.")
    cross_view: Number = Field(20, gt=0, lt=180, description="Tc: larger gaps are cross views.")
    neighbours: Count = Field(5, ge=1, description="K in Equation 1.")
    holdout: Number = Field(10, gt=0, lt=100, description="The last percent of subjects, kept for validation.")
    checks_per_stage: Count = Field(1, ge=0, le=1000, description="Validations in a stage; with 0, at the end only.")
    scores: Names = Field((), description="Validation scores to measure beside the recipe's own.")
    select_by: Optional[str] = Field(None, description="The score that chooses the checkpoint. Default: the recipe's.")
    labelled: Names = Field((), description="Subject folders whose identities adaptation may read.")
    labelled_use: Literal["both", "choose", "groups"] = Field(
        "both", description="They choose the checkpoint, count as certain groups, or both (half of them each)."
    )
    freeze_batch_norm: bool = Field(True, description="Keep BatchNorm's statistics as the source left them.")
    clip_frames: Optional[ClipFrames] = Field(None, description="Frames in a training clip. Default: by the model.")
    embed_frames: Optional[EmbedFrames] = Field(
        None, description="Most frames embedded for mining and validation. Default: by the model."
    )
    frame_step: Optional[FrameStep] = Field(None, description="Take every nth frame. Default: by the model.")
    frame_height: Count = Field(64, ge=16, le=512, description="The height that the model was trained on.")
    min_confidence: Number = Field(0.5, ge=0, le=1, description="Less confident views are left out.")
    judge_tracks: bool = Field(True, description="Leave out tracks that are not one whole person, walking.")
    precision: Literal["auto", "float32"] = Field(
        "auto", description="auto (bfloat16 where the processor has it) or float32. Scoring is float32."
    )
    seed: Count = Field(0, ge=0, lt=2**32, description="Fixes the batches, clips and augmentations.")

    @model_validator(mode="after")
    def _views_are_consistent(self) -> Settings:
        if self.similar_view > self.cross_view:
            raise ValueError(f"similar_view ({self.similar_view:g}) must not exceed cross_view ({self.cross_view:g})")
        return self


class Locations(Block):
    """The keys of the block that say where things are."""

    source_checkpoint: Path = Field(description="The model to adapt.")
    source_dataset: Optional[str] = Field(
        None, description="The source's data set, by which GaitGL picks its layers. Default: from the checkpoint."
    )
    views: Optional[str] = Field(
        None, description="folders, silhouettes, keypoints, pose3d, mhformer, or the path of a table."
    )
    poses: Optional[Path] = Field(None, description="The root of the poses, for the last three of those.")
    mhformer_checkpoint: Optional[str] = Field(None, description="A path or URL, for mhformer.")
    layout: Optional[str] = Field(
        None, description="What the folder levels mean, such as camera/track. Default: inferred."
    )
    test_data: Optional[Path] = Field(None, description="A separate folder of labelled people to score.")
    output: Optional[Path] = Field(None, description="The run folder. Default: in OpenGait's output tree.")


B = TypeVar("B", bound=Block)


def given(values: Any, name: str) -> dict[str, Any]:
    """A block's keys and values. A key left empty takes its default."""
    if values is not None and not isinstance(values, Mapping):
        raise GoudaError(f'{name}: expected indented "key: value" lines below it, but found {values!r}.')
    return {str(key): value for key, value in (values or {}).items() if value is not None}


def parse(model: type[B], values: Any, name: str = "gouda") -> B:
    """Validate a block, naming every bad key and value at once."""
    try:
        return model.model_validate(given(values, name))
    except ValidationError as error:
        refuse([_explain(fault, model, name) for fault in error.errors()])
        raise


def _explain(fault: Any, model: type[Block], name: str) -> str:
    where = ".".join(map(str, (name, *fault["loc"])))
    if fault["type"] == "extra_forbidden":
        keys = [*model.model_fields, *(Locations.model_fields if name == "gouda" else ())]
        guess = nearest(str(fault["loc"][-1]), keys)
        return f'{where} is not a setting. Did you mean "{guess}"?'
    if fault["type"] == "missing":
        return f"{where} is required."
    reason = fault["msg"].removeprefix("Value error, ")
    value = f", but is {fault['input']!r:.80}" if fault["loc"] else ""
    return f"{where}: {reason[0].lower()}{reason[1:]}{value}."
