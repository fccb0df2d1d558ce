"""Choosing the checkpoint: the lowest SC among those that still tell people apart."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from ..config import Settings
from ..data.clips import Clips
from ..method.criterion import half_retrieval, similar_neighbours, variety
from .encoder import Encoder
from .target import Stretches

IDENTITY_TOLERANCE = 0.03
# The most variety that may be lost since the last eligible checkpoint, and since the source. See docs/method.md.
SUDDEN_LOSS, TOTAL_LOSS = 0.17, 0.25


@dataclass(frozen=True)
class Check:
    """A checkpoint, measured on the held-out subjects without their identities."""

    iteration: int
    sc: float
    sc_error: float  # Standard error of the mean.
    identity: float
    variety: float


def measure(iteration: int, held_out: Stretches, encoder: Encoder, settings: Settings) -> tuple[Check, Tensor]:
    """The check, and the embeddings that SC was measured on."""
    clips, team = Clips(settings.embed_frames, settings.frame_step), encoder.team
    embeddings = encoder.embed(held_out, clips, "Measuring SC")
    counts = similar_neighbours(embeddings, held_out.views, settings.neighbours, settings.similar_view, team)
    half_clips = Clips(max(1, settings.embed_frames // 2), settings.frame_step)
    first, second = (encoder.embed(half, half_clips, "Checking identity") for half in held_out.halves())
    identity = half_retrieval(first, second, held_out.views, settings.similar_view, team).nanmean().nan_to_num(0.5)
    sc, error = float(counts.mean()), float(counts.std()) / len(counts) ** 0.5
    spread = team.collect(variety(embeddings, held_out.views))[0]  # Ranks must agree to the last bit.
    return Check(iteration, sc, error, float(identity), spread), embeddings


def view_biased(source: Check, chance: float) -> bool:
    """Whether the source's neighbours share its views more often than chance can explain."""
    return source.sc > chance + 3 * source.sc_error


def eligible(checks: list[Check], chance: float) -> list[Check]:
    """The source, which comes first, and the checkpoints that are not damaged.

    A destroyed model has random neighbours, and so as low an SC as a perfect one.
    """
    source, passed = checks[0], checks[:1]
    for check in checks[1:] if view_biased(source, chance) else ():
        least = max((1 - SUDDEN_LOSS) * passed[-1].variety, (1 - TOTAL_LOSS) * source.variety)
        if check.identity >= source.identity - IDENTITY_TOLERANCE and check.variety >= least:
            passed.append(check)
    return passed


def choose(checks: list[Check], chance: float) -> Check:
    """Ties go to the earlier checkpoint."""
    return min(eligible(checks, chance), key=lambda check: check.sc)


def explain(checks: list[Check], chance: float) -> str:
    source, best = checks[0], choose(checks, chance)
    passed = eligible(checks, chance)
    failed = [check for check in checks if check not in passed]
    if not view_biased(source, chance):
        return (
            f"The source model is kept: its SC of {source.sc:.2f} is at chance ({chance:.2f}), so SC cannot choose a "
            "checkpoint. Either the model is not view-biased here, or the views are wrong."
        )
    harm = ""
    if failed:
        harm = (
            f" {len(failed)} of {len(checks) - 1} checkpoints failed the identity check: the retrieval of a sequence's "
            f"other half went from {source.identity:.3f} to {min(check.identity for check in failed):.3f}, and the "
            f"embeddings' variety from {source.variety:.1f} to {min(check.variety for check in failed):.1f}. "
            "A lower lr may help."
        )
    if best is source:
        advice = harm or " With few held-out subjects SC is noisy; a larger holdout steadies it."
        return f"The source model is kept: no eligible checkpoint has a lower SC than its {source.sc:.2f}.{advice}"
    return f"Iteration {best.iteration} is selected: SC fell from {source.sc:.2f} to {best.sc:.2f}.{harm}"
