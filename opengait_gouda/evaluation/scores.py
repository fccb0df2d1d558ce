"""The scores of an adapted model beside its source's, as plain data and as text."""

from __future__ import annotations

from typing import Any

import numpy as np

from .distances import METRICS
from .metrics import FALSE_RATE, Retrievals, gain_interval, mean_figures
from .protocols import Protocol

Found = dict[str, Retrievals]
Scores = dict[str, Any]

TITLES = {"rank1": "Rank-1", "rank5": "Rank-5", "rank10": "Rank-10", "map": "mAP"}
THRESHOLD_TITLES = {
    "eer": "EER",
    "tar": f"TAR at {FALSE_RATE:.0%}",
    "open_set": f"Open set at {FALSE_RATE:.0%}",
}


def compare(direct: dict[str, Found], adapted: Found, protocol: Protocol) -> Scores:
    """`direct` has the source's look-ups under each metric. The gain is over the one with the higher Rank-1."""

    def headline(found: Found) -> Found:
        return {name: found[name] for name in protocol.headline if name in found} or found

    metric = max(direct, key=lambda metric: mean_figures(headline(direct[metric]))["rank1"])
    before, after = headline(direct[metric]), headline(adapted)

    def row(names: list[str]) -> dict[str, Any]:
        by_metric = {each: mean_figures({name: found[name] for name in names}) for each, found in direct.items()}
        figures = mean_figures({name: adapted[name] for name in names})
        return {"direct": by_metric[metric], "adapted": figures, "direct_by_metric": by_metric}

    conditions = {name: row([name]) for name in adapted}
    mean = row(list(after))
    return {
        "protocol": protocol.name,
        "direct_metric": metric,
        "rank1": {model: mean[model]["rank1"] for model in ("direct", "adapted")},
        "map": {model: mean[model]["map"] for model in ("direct", "adapted")},
        "gain_interval": gain_interval(before, after, protocol.subjects),
        "map_gain_interval": gain_interval(before, after, protocol.subjects, "map"),
        "conditions": {**conditions, "mean": mean} if len(after) > 1 else conditions,
    }


def head_count(found: Found, protocol: Protocol) -> dict[str, int]:
    """What the scores rest on. A probe with no right answer in its gallery counts only where OpenGait counts it."""
    probes = np.unique(np.concatenate([each.rows.probe[each.weight > 0] for each in found.values()]))
    offered = np.any([protocol.conditions[name].probes for name in found], axis=0)
    gallery = np.any([protocol.conditions[name].gallery for name in found], axis=0)
    return {
        "people": len(np.unique(protocol.subjects[probes])),
        "probes": len(probes),
        "gallery": int(gallery.sum()),
        "unanswerable": int(offered.sum()) - len(probes),
    }


def table(scores: Scores, titles: dict[str, str]) -> list[list[str]]:
    """A header, then "source -> adapted" for each condition. Runs of earlier releases lack some figures."""
    conditions = scores["conditions"]
    known = [key for key in titles if all(key in both["adapted"] for both in conditions.values())]
    rows = [
        [name, *(f"{both['direct'][key]:.1f} -> {both['adapted'][key]:.1f}" for key in known)]
        for name, both in conditions.items()
    ]
    return [["", *(titles[key] for key in known)], *rows] if known else []


def basis(scores: Scores) -> list[str]:
    """Sentences that say what was scored, and what was not."""
    test = scores.get("test_set")
    if not test:
        return [f"Protocol {scores['protocol']}."]
    counts = "{people:,} people, {probes:,} probes and {gallery:,} gallery sequences".format(**test)
    sentences = [f"Protocol {scores['protocol']}: {counts}."]
    if scores["protocol"] == "any-view":
        sentences.append("Too few people were seen from two cameras or views, so matches within a view count too.")
    if test["unanswerable"]:
        sentences.append(f"{test['unanswerable']:,} more probes have no right answer in the gallery, and do not count.")
    return sentences + test["notes"]


def by_metric(scores: Scores) -> list[str]:
    """A sentence on direct testing, if the source has a metric of its own."""
    rows = {name: both.get("direct_by_metric", {}) for name, both in scores["conditions"].items()}
    metrics = list(next(iter(rows.values())))
    if len(metrics) < 2:
        return []
    listed = (
        f"by {METRICS[metric]} distance "
        + ", ".join(f"{name} {row[metric]['rank1']:.1f}" for name, row in rows.items())
        for metric in metrics
    )
    return [f"The source's Rank-1 is {'; '.join(listed)}. The gain is over {METRICS[scores['direct_metric']]}."]


def describe(scores: Scores) -> str:
    rows = table(scores, {**TITLES, **THRESHOLD_TITLES})
    gains = [
        f"{title} gain: {scores[key]['adapted'] - scores[key]['direct']:+.1f} points "
        "(95% interval over people: {:+.1f} to {:+.1f})".format(*scores[interval])
        for title, key, interval in (("Rank-1", "rank1", "gain_interval"), ("mAP", "map", "map_gain_interval"))
        if key in scores
    ]
    return "\n".join([*basis(scores), "Percent, source -> adapted:", aligned(rows), *by_metric(scores), *gains])


def aligned(rows: list[list[str]]) -> str:
    """Rows as text: the first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows)
