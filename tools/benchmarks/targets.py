"""The targets that the accuracy suites adapt to, and how each is scored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.sequences import Sequences, open_sequences
from opengait_gouda.data.walkers.scenes import in_the_wild
from opengait_gouda.views.estimate import Estimate
from opengait_gouda.views.sources import ViewSource

from ..training.supervised import CACHE

# CASIA-B's subjects that adapt, and those that are scored. Settings are chosen on the "tuning" targets alone.
CASIA_B = {
    "CASIA-B": ((1, 74), (75, 124)),
    "20 people": ((1, 20), (75, 99)),
    "8 people": ((1, 8), (75, 124)),
    "8 people, 25 scored": ((1, 8), (75, 99)),
    "20 people, 15 scored": ((1, 20), (75, 89)),
    "4 people, 6 scored": ((1, 4), (75, 80)),
    "2 to 4 sequences": ((1, 74), (75, 124)),
    "labelled source": ((21, 74), (75, 124)),
    "tuning": ((1, 44), (45, 74)),
}


@dataclass(frozen=True)
class Walks:
    frames: list[np.ndarray]
    subjects: np.ndarray
    kinds: np.ndarray
    views: np.ndarray

    def __getitem__(self, index: np.ndarray) -> Walks:
        return Walks([self.frames[at] for at in index], self.subjects[index], self.kinds[index], self.views[index])

    def of(self, people: Sequence[str]) -> Walks:
        return self[np.concatenate([np.flatnonzero(self.subjects == person) for person in people])]


@dataclass(frozen=True)
class Target:
    train: Walks
    test: Walks
    gallery: Sequence[str]  # Kinds of walk.
    probes: dict[str, Sequence[str]]  # The kinds of each condition.
    estimates: list[Estimate] | None = None  # Where adaptation does not get the true views.
    labelled: Sequence[str] = ()  # People whom the user hands over.


@lru_cache(maxsize=2)
def load(data: Path, name: str, split: int = 0) -> Target:
    """`name` is one of CASIA_B, PsyMo, CASIA-C or generated, and may end in ", silhouettes", ", shuffled" (of views)
    or ", 5 labelled".
    """
    base, _, last = name.rpartition(", ")
    if last == "shuffled":
        known = load(data, base, split)
        return replace(
            known, train=replace(known.train, views=np.random.default_rng(split).permutation(known.train.views))
        )
    if last.endswith(" labelled"):
        return _with_labelled(load(data, base, split), _casia_b(data, *CASIA_B[base][0]), int(last.split()[0]))
    if last == "silhouettes":
        known = load(data, base, split)
        estimates = ViewSource("silhouettes").views(Sequences(known.train.frames), ProcessGroup())
        return replace(known, estimates=estimates)
    if name == "PsyMo":
        return Target(*_halves(_psymo(data), split), ["nm-0"], {"all": _PSYMO_PROBES})
    if name == "CASIA-C":
        probes = {"normal": ["fn02", "fn03"], "fast": ["fq00", "fq01"], "slow": ["fs00", "fs01"]}
        return Target(*_halves(_casia_c(data), split), ["fn00", "fn01"], {**probes, "bag": ["fb00", "fb01"]})
    if name == "generated":
        return Target(*_generated(), ["take1"], {"all": ["take2", "take3", "take4"]})
    train, test = (_casia_b(data, *span) for span in CASIA_B[name])
    train = thinned(train, split) if name == "2 to 4 sequences" else train
    probes = {"NM": ["nm-05", "nm-06"], "BG": ["bg-01", "bg-02"], "CL": ["cl-01", "cl-02"]}
    return Target(train, test, ["nm-01", "nm-02", "nm-03", "nm-04"], probes)


def thinned(walks: Walks, seed: int) -> Walks:
    """Two to four sequences of each person, each from a different walk and a random camera."""
    rng, chosen = np.random.default_rng(seed), []
    for person in np.unique(walks.subjects):
        own = walks.subjects == person
        for kind in rng.permutation(np.unique(walks.kinds[own]))[: rng.integers(2, 5)]:
            chosen.append(rng.choice(np.flatnonzero(own & (walks.kinds == kind))))
    return walks[np.array(chosen)]


def _with_labelled(target: Target, whole: Walks, count: int) -> Target:
    """The first few people bring all of their walks, and their names."""
    people = np.unique(whole.subjects)[:count].tolist()
    ours, theirs = whole.of(people), target.train[np.flatnonzero(~np.isin(target.train.subjects, people))]
    columns = (np.concatenate([getattr(ours, key), getattr(theirs, key)]) for key in ("subjects", "kinds", "views"))
    return replace(target, train=Walks(ours.frames + theirs.frames, *columns), labelled=people)


def _halves(walks: Walks, split: int) -> tuple[Walks, Walks]:
    people = np.random.default_rng(split).permutation(np.unique(walks.subjects))
    return walks.of(people[: len(people) // 2]), walks.of(people[len(people) // 2 :])


def _read(root: Path, subjects: Sequence[str] | None = None) -> tuple[list[np.ndarray], list[list[str]]]:
    sequences = open_sequences(root, subjects)
    return [sequences[at] for at in range(len(sequences))], [name.split("/") for name in sequences.names]


def _kept(name: str, make: Callable[[], Any]) -> Any:
    """Decoding images and generating walkers take minutes, so each is done once."""
    path = CACHE / f"{name}.pt"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        torch.save(make(), path, pickle_protocol=4)
    return torch.load(path, weights_only=False)


@lru_cache(maxsize=3)
def _casia_b(data: Path, first: int, last: int) -> Walks:
    frames, names = _read(data / "CASIA-B-pkl", [f"{number:03d}" for number in range(first, last + 1)])
    subjects, kinds, views = np.array(names).T
    return Walks(frames, subjects, kinds, views.astype(float))


_PSYMO_PROBES = [f"{kind}-{run}" for kind in ("nm", "bg", "cl", "wss", "wsf", "txt", "ph") for run in (0, 1)][1:]


def _psymo(data: Path) -> Walks:
    """Its walks are named id_camera_direction_run_variation."""
    frames, names = _kept("psymo", lambda: _read(data / "PsyMo/silhouettes"))
    subjects, cameras, directions, runs, kinds = np.array([name[-1].split("_") for name in names]).T
    views = cameras.astype(float) + 180 * (directions == "0")
    return Walks(frames, subjects, np.array([f"{kind}-{run}" for kind, run in zip(kinds, runs)]), views)


def _casia_c(data: Path) -> Walks:
    """The people who have all ten walks, without one's nested copy."""
    frames, names = _kept("casia-c", lambda: _read(data / "CASIA-C"))
    subjects, kinds = np.array([name[:2] for name in names]).T
    walks = Walks(frames, subjects, kinds, np.full(len(frames), 90.0))
    walks = walks[np.flatnonzero([len(name) == 2 for name in names])]
    people, counts = np.unique(walks.subjects, return_counts=True)
    return walks.of(people[counts == 10])


def _generated() -> tuple[Walks, Walks]:
    """2,000 people of whose walks half turn, and 400 others. Directions are random, so all share one gallery."""

    def film(people: int, seed: int, turning: float, frames: int) -> list[tuple[np.ndarray, str, str, float]]:
        walks = in_the_wild(people, seed, turning, frames)
        return [(walk.frames, *walk.name.split("/")[::2], walk.yaw[frames // 2]) for walk in walks]

    both = _kept("generated", lambda: (film(2000, 1, 0.5, 56), film(400, 2, 0, 40)))
    train, test = (Walks(list(frames), *map(np.array, rest)) for frames, *rest in (zip(*part) for part in both))
    return train, replace(test, views=np.zeros(len(test.frames)))
