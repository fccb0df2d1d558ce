"""A protocol: the conditions that are scored, and which pairs of sequences count."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.names import natural
from ..errors import GoudaError, nearest
from ..method.angles import view_gap
from .conditions import Condition, Folders, conditions_of, standard_protocol

CROSS_VIEW = 20  # Degrees: the paper's Tc.
VIEW_SECTOR = 30  # Degrees in a cell of the report's matrix, where views are estimated.
STANDARD = (
    "casia-b",
    "novel-view",
    "casia-e",
    "oumvlp",
    "sustech1k",
    "ccpg",
    "ccpg-reid",
    "ccgr",
    "gait3d",
    "grew",
    "grew-star",
)
NAMES = (*STANDARD, "cross-camera", "cross-view", "any-view")
_PER_PLACE = ("casia-b", "novel-view", "casia-e", "oumvlp", "sustech1k", "ccpg")


@dataclass(frozen=True)
class Protocol:
    name: str
    subjects: np.ndarray  # A number for each person.
    conditions: dict[str, Condition]
    places: np.ndarray  # For each sequence, an index into `place_names`: its camera or view. -1 if unknown.
    place_names: list[str]
    views: np.ndarray  # Degrees; NaN where unknown, or where the protocol needs none.
    per_place: bool = False  # Each place is a gallery of its own, and a score the mean over pairs of different ones.

    @property
    def headline(self) -> list[str]:
        """The conditions whose mean is the one figure for a run. SUSTech1K's "Overall" already covers the others."""
        return ["Overall"] if "Overall" in self.conditions else list(self.conditions)

    @property
    def by_view(self) -> bool:
        """Whether the places are views, and not cameras."""
        return self.name == "cross-view" or (self.per_place and self.name != "ccpg")

    def barred(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """[probes, gallery]: the pairs that are taken out of the ranking."""
        probes = probes[:, None]
        if self.name == "cross-view":
            return ~(view_gap(self.views[probes], self.views[gallery]) > CROSS_VIEW)
        if self.name == "cross-camera":
            return self.places[probes] == self.places[gallery]
        if self.name == "ccpg-reid":
            return (self.places[probes] == self.places[gallery]) & (self.subjects[probes] == self.subjects[gallery])
        return probes == gallery


def make_protocol(folders: Folders, name: str | None = None, views: Callable[[], Sequence[float]] = list) -> Protocol:
    """The named protocol, or the one that the folders fit. `views` is called only where angles are needed."""
    refuse_unknown(name)
    if name := name or standard_protocol(folders):
        return _named(name, folders, views)
    cameras_are_views = folders.named_by_angle and folders.cameras == [name.split("/")[-1] for name in folders.names]
    if folders.cameras and not cameras_are_views:
        between_cameras = _named("cross-camera", folders, views)
        if _answerable(between_cameras).any():
            return between_cameras
    between_views = _named("cross-view", folders, views)
    # Under one camera a few views are misjudged, and a score must not rest on those alone.
    if _answerable(between_views).mean() >= 0.5:
        return between_views
    return replace(between_views, name="any-view")


def refuse_unknown(name: str | None) -> None:
    if name is not None and name not in NAMES:
        raise GoudaError(
            f'"{name}" is not one of the protocols {", ".join(NAMES)}. Did you mean "{nearest(name, NAMES)}"?'
        )


def _named(name: str, folders: Folders, views: Callable[[], Sequence[float]]) -> Protocol:
    conditions = conditions_of(name, folders)
    if not conditions:
        raise GoudaError(
            f"Sequences such as {folders.names[0]} give the {name} protocol no probes or no gallery. "
            "Leave --protocol out, and the one that fits is chosen."
        )
    angles = np.full(len(folders.names), np.nan)
    if name == "cross-view" or (folders.named_by_angle and name in _PER_PLACE):
        angles = np.array(views(), dtype=float)
    places = _places(name, folders, angles)
    place_names = sorted(set(places) - {""}, key=natural)
    if name == "cross-view" and place_names and not folders.named_by_angle:  # Empty sectors keep the axis even.
        place_names = [str(sector) for sector in range(int(place_names[0]), int(place_names[-1]) + 1, VIEW_SECTOR)]
    number = {place: at for at, place in enumerate(place_names)}
    return Protocol(
        name,
        subjects=np.unique(np.array(folders.subjects), return_inverse=True)[1],
        conditions=conditions,
        places=np.array([number.get(place, -1) for place in places]),
        place_names=place_names,
        views=angles,
        per_place=name in _PER_PLACE,
    )


def _places(name: str, folders: Folders, angles: np.ndarray) -> list[str]:
    if name.startswith("ccpg"):
        return [view.partition("_")[0] for view in folders.level(2).tolist()]  # "01_0" is a camera and a take.
    if name in _PER_PLACE:
        return folders.level(2).tolist()
    if name == "cross-view":
        sectors = angles if folders.named_by_angle else np.round(angles / VIEW_SECTOR) * VIEW_SECTOR % 360
        return [f"{sector:g}" if np.isfinite(sector) else "" for sector in sectors]
    if name == "cross-camera" and not folders.cameras:
        raise GoudaError('The cross-camera protocol needs a camera level, as in "layout: person/camera/track".')
    return list(folders.cameras or [""] * len(folders.names))


def _answerable(protocol: Protocol) -> np.ndarray:
    """For each sequence, whether another of the same person counts as a right answer."""
    answerable = np.zeros(len(protocol.subjects), bool)
    for own in members(protocol.subjects):
        answerable[own] = ~protocol.barred(own, own).all(1)
    return answerable


def members(subjects: np.ndarray) -> list[np.ndarray]:
    """The indices of each person's sequences."""
    order = np.argsort(subjects, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(subjects[order])) + 1)
