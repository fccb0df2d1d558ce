"""Who is probe and who is gallery."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import GoudaError, nearest
from ..views.folders import from_folders

CROSS_VIEW = 20
_CASIA_GALLERY = ("nm-01", "nm-02", "nm-03", "nm-04")
_CASIA_PROBES = {"NM": ("nm-05", "nm-06"), "BG": ("bg-01", "bg-02"), "CL": ("cl-01", "cl-02")}
NAMES = ("casia-b", "novel-view", "oumvlp", "gait3d", "grew", "grew-star", "cross-view")


@dataclass(frozen=True)
class Protocol:
    """Masks over the test sequences."""

    name: str
    subjects: np.ndarray  # A number for each person.
    views: np.ndarray
    probes: dict[str, np.ndarray]  # By condition.
    gallery: np.ndarray

    @property
    def per_view(self) -> bool:
        """Whether each view is a gallery of its own, and the score a mean over pairs of different views."""
        return self.name in ("casia-b", "novel-view", "oumvlp")


def make_protocol(
    names: Sequence[str],
    estimate: Callable[[], list[float]],
    name: str | None = None,
    probe_set: Collection[str] = (),
) -> Protocol:
    """The named protocol, or the one that the folders fit. `estimate` gives views, where folders are not angles."""
    if name is not None and name not in NAMES:
        raise GoudaError(
            f'"{name}" is not one of the protocols {", ".join(NAMES)}. Did you mean "{nearest(name, NAMES)}"?'
        )
    people, kinds = np.array([[*sequence.split("/"), ""][:2] for sequence in names]).T
    subjects = np.unique(people, return_inverse=True)[1]
    listed = np.array([sequence.replace("/", "-") in probe_set for sequence in names])
    try:
        angles = np.array([found.view for found in from_folders(names, None)])
    except GoudaError:
        angles = None
    name = name or _fitting(set(kinds), angles is not None, bool(listed.any()), "probe" in people)
    everyone = np.ones(len(names), bool)
    if name in ("casia-b", "novel-view", "oumvlp") and angles is None:
        raise GoudaError(f"The {name} protocol needs folders named subject/type/angle, unlike {names[0]}.")
    views = np.array(estimate()) if angles is None else angles

    if name in ("casia-b", "novel-view"):
        shown = (views >= 108) & (views <= 180) if name == "novel-view" else everyone
        probes = {condition: np.isin(kinds, types) & shown for condition, types in _CASIA_PROBES.items()}
        gallery = np.isin(kinds, _CASIA_GALLERY) & shown
    elif name in ("oumvlp", "grew"):
        probes, gallery = {"all": kinds == ("00" if name == "oumvlp" else "02")}, kinds == "01"
    elif name == "gait3d":
        probes, gallery = {"all": listed}, ~listed
    elif name == "grew-star":
        first = np.isin(np.arange(len(names)), np.unique(subjects, return_index=True)[1])
        probes, gallery = {"all": first}, ~first
    else:
        probes, gallery = {"all": everyone}, everyone
    probes = {condition: mask for condition, mask in probes.items() if mask.any()}
    if not probes or not gallery.any():
        raise GoudaError(f'The test subjects have no probes or no gallery under the {name} protocol. Try "cross-view".')
    return Protocol(name, subjects, views, probes, gallery)


def _fitting(kinds: set[str], angles: bool, listed: bool, has_probe_folder: bool) -> str:
    if listed:
        return "gait3d"
    if angles and kinds & set(_CASIA_GALLERY) and kinds & {kind for types in _CASIA_PROBES.values() for kind in types}:
        return "casia-b"
    if angles and kinds == {"00", "01"}:
        return "oumvlp"
    return "grew" if has_probe_folder and {"01", "02"} <= kinds else "cross-view"
