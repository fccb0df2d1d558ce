"""The target as adaptation sees it: stretches of frames with a view each, and no identities."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..config import Settings
from ..data.sequences import Sequences, Survey
from ..errors import refuse
from ..method.angles import view_gap
from ..views.estimate import Estimate, Stretch


@dataclass(frozen=True)
class Stretches:
    """Runs of frames of steady view. Unless the walker turns, a stretch is a whole sequence."""

    sequences: Sequences
    origin: np.ndarray  # Stretches with one origin certainly show one person.
    start: np.ndarray
    length: np.ndarray
    views: Tensor

    def __len__(self) -> int:
        return len(self.origin)

    def __getitem__(self, index: int) -> np.ndarray:
        start = self.start[index]
        return self.sequences[int(self.origin[index])][start : start + self.length[index]]

    @property
    def names(self) -> list[str]:
        return [self.sequences.names[origin] for origin in self.origin]

    def topped_up(self, others: Stretches, count: int) -> Stretches:
        """These, then as many of the others as make `count`."""
        more = slice(max(0, count - len(self)))
        origin, start, length = (
            np.concatenate([getattr(self, name), getattr(others, name)[more]]) for name in ("origin", "start", "length")
        )
        return Stretches(self.sequences, origin, start, length, torch.cat([self.views, others.views[more]]))

    def halves(self) -> tuple[Stretches, Stretches]:
        """Disjoint first and second halves. A single frame stands for both."""
        half = self.length // 2
        return (
            Stretches(self.sequences, self.origin, self.start, np.maximum(half, 1), self.views),
            Stretches(self.sequences, self.origin, self.start + half, self.length - half, self.views),
        )


@dataclass(frozen=True)
class Target:
    train: Stretches
    held_out: Stretches
    counts: dict[str, int]


def describe_target(counts: dict[str, int]) -> str:
    return (
        "{sequences:,} sequences of {subjects:,} subjects: {left_out:,} left out for an unreliable view, "
        "{turning:,} split at turns. {train:,} adapt, and {held_out:,} are held out (subjects: {held_out_subjects:,})."
    ).format(**counts)


def whole(sequences: Sequences, lengths: np.ndarray) -> Stretches:
    """Each sequence as one stretch of unknown view."""
    views = torch.full((len(lengths),), torch.nan, dtype=torch.float64)
    return Stretches(sequences, np.arange(len(lengths)), np.zeros_like(lengths), lengths, views)


def make_target(
    sequences: Sequences,
    found: Survey,
    estimates: Sequence[Estimate],
    subjects: Sequence[Hashable],
    settings: Settings,
) -> Target:
    """Hold out the last subjects, which is the only use of `subjects`, and refuse a target that cannot work."""
    people = list(dict.fromkeys(subjects))
    last = set(people[-math.ceil(round(len(people) * settings.holdout / 100, 9)) :])
    usable = [estimate.usable(settings.min_confidence) for estimate in estimates]
    # Ordered by content, so that not even a tie or a random draw depends on the folder that a sequence is in.
    order = sorted(np.flatnonzero(usable).tolist(), key=lambda at: (found.checksums[at], estimates[at].view))

    def stretches(held_out: bool) -> Stretches:
        rows, views = [], []
        for at in order:
            if (subjects[at] in last) == held_out:
                for part in estimates[at].stretches or [Stretch(0, 1, estimates[at].view)]:
                    start = min(round(part.start * found.lengths[at]), found.lengths[at] - 1)
                    rows.append((at, start, max(1, round(part.stop * found.lengths[at]) - start)))
                    views.append(part.view % 360)
        origin, start, length = np.array(rows, dtype=np.int64).reshape(-1, 3).T
        return Stretches(sequences, origin, start, length, torch.tensor(views, dtype=torch.float64))

    train, held_out = stretches(False), stretches(True)
    counts = {
        "sequences": len(sequences),
        "left_out": len(sequences) - len(order),
        "turning": sum(bool(estimates[at].stretches) for at in order),
        "subjects": len(people),
        "held_out_subjects": len(last),
        "train": len(train),
        "held_out": len(held_out),
    }
    target = Target(train, held_out, counts)
    refuse(_faults(target, settings))
    return target


def _faults(target: Target, settings: Settings) -> list[str]:
    counts = target.counts
    if counts["left_out"] == counts["sequences"]:
        return ["No sequence has a reliable view. Try another source of views, or lower min_confidence."]
    if counts["subjects"] == counts["held_out_subjects"]:
        return [
            f"There are too few subjects ({counts['subjects']}) to hold out {settings.holdout:g}% and adapt on the "
            "rest. Add subjects; if identities are unknown, give each track a folder of its own."
        ]
    faults = []
    if not _spans(target.train.views, settings.cross_view):
        faults.append(
            f"The target has one view only: no two of its {counts['train']:,} training sequences are more than "
            f"cross_view = {settings.cross_view:g} degrees apart. Add other cameras or walking directions."
        )
    elif len(target.held_out) <= settings.neighbours + 1 or not _spans(target.held_out.views, settings.similar_view):
        faults.append(
            f"There are too few subjects to hold out: the last {counts['held_out_subjects']} have "
            f"{counts['held_out']} usable sequences, and SC needs over {settings.neighbours + 1}, in more than one "
            "view. Add subjects, or raise holdout."
        )
    return faults


def _spans(views: Tensor, gap: float) -> bool:
    """Whether some two views are more than `gap` apart: a view's farthest lies next to its opposite."""
    ordered = views.sort().values
    at = torch.searchsorted(ordered, (ordered + 180) % 360)
    return len(views) > 1 and any(
        bool((view_gap(ordered, ordered[(at - by) % len(views)]) > gap).any()) for by in (0, 1)
    )
