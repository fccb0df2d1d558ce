"""Plain answers about a run, each with its reason."""

from __future__ import annotations

from typing import Any, NamedTuple

from .scores import Scores

# With fewer, resampling people gives intervals that are too narrow, and one person moves a score by over ten points.
ENOUGH_PEOPLE = 10
NOTABLE_LOSS = 1.0  # Points of Rank-1. Seeds of one run differ by about this much.


class Answer(NamedTuple):
    claim: str
    reason: str


def verdict(summary: dict[str, Any]) -> list[Answer]:
    """What validation found lost, whether adaptation helped, and whether the source is view-biased."""
    return [*_losses(summary), _outcome(summary), *_view_bias(summary)]


def weigh(scores: Scores) -> Answer:
    """Whether the gain is real, by Rank-1 and mAP together."""
    measures = [("Rank-1", scores["rank1"], scores["gain_interval"])]
    if "map" in scores:
        measures.append(("mAP", scores["map"], scores["map_gain_interval"]))
    reasons = [
        f"{title} went from {both['direct']:.1f}% to {both['adapted']:.1f}% "
        f"(95% interval of the gain: {low:+.1f} to {high:+.1f})."
        for title, both, (low, high) in measures
    ]
    people = scores.get("test_set", {}).get("people")
    if people is not None and people < ENOUGH_PEOPLE:
        reasons.append(f"An interval over fewer than {ENOUGH_PEOPLE} people is too narrow to trust.")
        return Answer(f"{people} people are too few to tell whether adaptation helped.", " ".join(reasons))

    gains = [both["adapted"] - both["direct"] for _, both, _ in measures]
    clear_gain = any(low > 0 for _, _, (low, _) in measures)
    clear_loss = any(high < 0 for _, _, (_, high) in measures)
    if not clear_gain and not clear_loss:
        claim = "Adaptation made no clear difference."
    elif min(gains) < 0 < max(gains):
        claim = "Rank-1 and mAP disagree on whether adaptation helped."
    elif clear_loss:
        claim = "Adaptation did harm."
    elif lost := _conditions_lost(scores):
        claim = f"Adaptation helped on average, but lost on {lost}."
    else:
        claim = "Adaptation helped."
    return Answer(claim, " ".join(reasons))


def _conditions_lost(scores: Scores) -> str:
    changes = {
        name: both["adapted"]["rank1"] - both["direct"]["rank1"] for name, both in scores.get("conditions", {}).items()
    }
    return " and ".join(f"{name} ({change:+.1f})" for name, change in changes.items() if change < -NOTABLE_LOSS)


def _losses(summary: dict[str, Any]) -> list[Answer]:
    found = summary.get("losses_found")
    return [Answer("Validation found that the chosen model lost something.", " ".join(found))] if found else []


def _outcome(summary: dict[str, Any]) -> Answer:
    reason = summary["reason"].removeprefix(" ".join(summary.get("losses_found", []))).strip()
    if not summary["selected_iteration"]:
        return Answer("best.pt is the source model, unchanged.", reason)
    if "rank1" not in summary:
        advice = 'Whether recognition improved takes labelled people and "gouda evaluate".'
        return Answer("The adapted model has not been scored.", f"{reason} {advice}")
    answer = weigh(summary)
    return Answer(answer.claim, f"{answer.reason} {reason}")


def _view_bias(summary: dict[str, Any]) -> list[Answer]:
    sc = summary.get("sc") or {}
    if sc.get("direct") is None or summary.get("view_biased") is None:
        return []
    claim = "is view-biased" if summary["view_biased"] else "shows no view bias"
    reason = (
        "On average {direct:.2f} of a sequence's nearest neighbours share its view, where chance gives {chance:.2f}."
    )
    return [Answer(f"The source model {claim} here.", reason.format(**sc))]
