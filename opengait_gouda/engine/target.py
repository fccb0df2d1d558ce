"""The target as adaptation sees it: stretches of frames with a view each, and no identities."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..config import Settings
from ..data.sequences import Sequences
from ..data.survey import Survey
from ..errors import GoudaError, some
from ..method.triplets import share_of
from ..views.estimate import Estimate, Stretch

UNKNOWN = -1


@dataclass(frozen=True)
class Stretches:
    """Runs of frames of steady view. Unless the walker turns, a stretch is a whole sequence."""

    sequences: Sequences
    origin: np.ndarray  # Stretches of one sequence certainly show one person.
    start: np.ndarray
    length: np.ndarray
    views: Tensor

    def __len__(self) -> int:
        return len(self.origin)

    def __getitem__(self, index: int) -> Any:
        start = self.start[index]
        return self.sequences[int(self.origin[index])][start : start + self.length[index]]

    @property
    def names(self) -> list[str]:
        return [self.sequences.names[origin] for origin in self.origin]

    def select(self, index: np.ndarray) -> Stretches:
        return Stretches(self.sequences, self.origin[index], self.start[index], self.length[index], self.views[index])

    def halves(self) -> tuple[Stretches, Stretches]:
        """Disjoint first and second halves. A single frame stands for both."""
        half = self.length // 2
        first = Stretches(self.sequences, self.origin, self.start, np.maximum(half, 1), self.views)
        second = Stretches(self.sequences, self.origin, self.start + half, self.length - half, self.views)
        return first, second


@dataclass(frozen=True)
class Target:
    stretches: Stretches  # Those that train, and then those that are held out.
    labels: np.ndarray  # For each, the labelled person that the user handed over, or UNKNOWN.
    counts: dict[str, int]

    @cached_property
    def train(self) -> Stretches:
        return self.stretches.select(np.arange(self.counts["train"]))

    @cached_property
    def held_out(self) -> Stretches:
        return self.stretches.select(np.arange(self.counts["train"], len(self.stretches)))


def describe_target(counts: dict[str, int]) -> str:
    return (
        "{sequences:,} sequences of {subjects:,} subjects: {bad_tracks:,} left out as bad tracks and {left_out:,} for "
        "an unreliable view, {turning:,} split at turns. {train:,} adapt, and {held_out:,} are held out "
        "(subjects: {held_out_subjects:,})."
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
    """`subjects` serves only to hold out the last ones, and to find the labelled people that the settings name."""
    usable = [at for at in found.kept if estimates[at].usable(settings.min_confidence)]
    if not usable:
        raise GoudaError("No sequence has a reliable view. Try another source of views, or lower min_confidence.")
    people = list(dict.fromkeys(subjects))
    labelled = _labelled(people, settings)
    held_out = _held_out(people, list(labelled), settings)

    # Ordered by content, so that not even a tie or a random draw depends on the folder that a sequence is in.
    usable.sort(key=lambda at: (subjects[at] in held_out, found.checksums[at], estimates[at].view))
    stretches = _split_at_turns(sequences, usable, found.lengths, estimates)
    train = sum(subjects[origin] not in held_out for origin in stretches.origin)
    if train in (0, len(stretches)):
        raise GoudaError(
            f"There are too few subjects with usable sequences ({len({subjects[at] for at in usable})}) to hold out "
            f"{settings.holdout:g}% and adapt on the rest. Add subjects; if identities are unknown, give each track "
            f"a folder of its own. {sequences.advice}".strip()
        )
    counts = {
        "sequences": len(sequences),
        "bad_tracks": len(found.left_out),
        "left_out": len(found.kept) - len(usable),
        "turning": sum(bool(estimates[at].stretches) for at in usable),
        "subjects": len(people),
        "labelled_subjects": len(labelled),
        "held_out_subjects": len(held_out),
        "train": train,
        "held_out": len(stretches) - train,
    }
    labels = np.array([labelled.get(subjects[origin], UNKNOWN) for origin in stretches.origin])
    return Target(stretches, labels, counts)


def _labelled(people: list[Hashable], settings: Settings) -> dict[Hashable, int]:
    by_name = {str(person): person for person in people}
    if unknown := [name for name in settings.labelled if name not in by_name]:
        raise GoudaError(
            f"gouda.labelled names {some(unknown)}, but the subjects that adapt are {some(by_name, 3)}. "
            "List them in the partition's TRAIN_SET too."
        )
    return {by_name[name]: number for number, name in enumerate(settings.labelled)}


def _held_out(people: list[Hashable], labelled: list[Hashable], settings: Settings) -> set[Hashable]:
    """People who choose the checkpoint must not train, or they would favour a model that has learnt them by heart."""
    choosing = {"choose": labelled, "both": labelled[len(labelled) // 2 :], "groups": []}[settings.labelled_use]
    if choosing:
        return set(choosing)
    others = [person for person in people if person not in set(labelled)] or people
    return set(others[-share_of(len(others), settings.holdout / 100) :])


def _split_at_turns(
    sequences: Sequences, order: list[int], lengths: np.ndarray, estimates: Sequence[Estimate]
) -> Stretches:
    rows, views = [], []
    for at in order:
        for part in estimates[at].stretches or [Stretch(0, 1, estimates[at].view)]:
            start = min(round(part.start * lengths[at]), lengths[at] - 1)
            rows.append((at, start, max(1, round(part.stop * lengths[at]) - start)))
            views.append(part.view % 360)
    origin, start, length = np.array(rows, dtype=np.int64).T
    return Stretches(sequences, origin, start, length, torch.tensor(views, dtype=torch.float64))
