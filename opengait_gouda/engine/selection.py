"""Choosing the checkpoint: the best of those that still tell people apart."""

from __future__ import annotations

from dataclasses import dataclass

# See docs/method.md for how these were set.
IDENTITY_LOSS, RECALL_LOSS, VARIETY_KEPT, LIKENESS_KEPT = 0.03, 0.01, 0.6, 0.88
BETTER_ODDS = 1.12  # Recall flatters a checkpoint's odds of a hit by about this factor.


@dataclass(frozen=True)
class Check:
    """A checkpoint, measured without identities."""

    iteration: int
    sc: float
    bias: float  # Standard errors by which neighbours share a view more often than by chance.
    identity: float
    recall: float
    variety: float
    likeness: float | None = None  # To the source, in who resembles whom. On small targets only.


def view_biased(source: Check) -> bool:
    return source.bias > 3


def damage(check: Check, source: Check) -> list[str]:
    """What a checkpoint has lost. SC cannot tell: a destroyed model's random neighbours are as good as any."""
    findings = {
        f"retrieval of a sequence's other half fell from {source.identity:.3f} to {check.identity:.3f}": (
            check.identity < source.identity - IDENTITY_LOSS
        ),
        f"recall of matches across views, bags and coats fell from {source.recall:.3f} to {check.recall:.3f}": (
            check.recall < source.recall - RECALL_LOSS
        ),
        f"the embeddings' variety fell from {source.variety:.1f} to {check.variety:.1f}": (
            check.variety < VARIETY_KEPT * source.variety
        ),
    }
    if check.likeness is not None and source.likeness:
        finding = f"its likeness to the source fell to {check.likeness:.2f}, which so small a target cannot justify"
        findings[finding] = check.likeness < LIKENESS_KEPT
    return [finding for finding, found in findings.items() if found]


def eligible(checks: list[Check]) -> list[Check]:
    """The source, which comes first, and the undamaged checkpoints that recall clearly more than it does."""
    source, *later = checks
    least = BETTER_ODDS * source.recall / (BETTER_ODDS * source.recall + 1 - source.recall)
    return [source, *(c for c in later if view_biased(source) and c.recall >= least and not damage(c, source))]


def choose(checks: list[Check], recipe: str) -> Check:
    """The paper takes the lowest SC, which the fast recipe can raise while it helps. Ties go to the earlier one."""
    return min(eligible(checks), key=lambda check: (-check.recall if recipe == "fast" else 0, check.sc))


def explain(checks: list[Check], recipe: str) -> str:
    source, best = checks[0], choose(checks, recipe)
    if not view_biased(source):
        return (
            "The source model is kept: its nearest neighbours share a view no more often than by chance. "
            "Either the model is not view-biased here, or the views are wrong."
        )
    harm = ""
    if failed := [check for check in checks if damage(check, source)]:
        harm = (
            f" {len(failed)} of {len(checks) - 1} checkpoints failed the identity check. At iteration "
            f"{failed[-1].iteration}, {', and '.join(damage(failed[-1], source))}. A lower lr may help."
        )
    if best is source and (recipe == "fast" or len(eligible(checks)) == 1):
        return (
            "The source model is kept: no undamaged checkpoint recalls clearly more matches across views, bags and "
            f"coats than its {source.recall:.3f}.{harm}"
        )
    if best is source:
        advice = harm or " With few held-out subjects SC is noisy; a larger holdout steadies it."
        return f"The source model is kept: no eligible checkpoint has a lower SC than its {source.sc:.2f}.{advice}"
    return (
        f"Iteration {best.iteration} is selected: SC went from {source.sc:.2f} to {best.sc:.2f}, "
        f"and recall of matches from {source.recall:.3f} to {best.recall:.3f}.{harm}"
    )
