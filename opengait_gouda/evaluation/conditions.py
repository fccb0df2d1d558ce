"""The probes and the gallery of each public data set, by the names of its folders."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.datasets import known_as

_CASIA_B_GALLERY = ("nm-01", "nm-02", "nm-03", "nm-04")
_CASIA_B_PROBES = {"NM": ("nm-05", "nm-06"), "BG": ("bg-01", "bg-02"), "CL": ("cl-01", "cl-02")}
_NOVEL_VIEWS = ("108", "126", "144", "162", "180")
# Each of these is found anywhere in a type's name, such as "01-bg-cl".
_SUSTECH_PROBES = {
    "Normal": "01-nm",
    "Bag": "bg",
    "Clothing": "cl",
    "Carrying": "cr",
    "Umbrella": "ub",
    "Uniform": "uf",
    "Occlusion": "oc",
    "Night": "nt",
    "Overall": "0[1-4]",
}
# The probes' types and the gallery's. U numbers the upper garment, and D the lower.
_CCPG = {
    "CL": (("U0_D0", "U0_D0_BG"), ("U1_D1", "U2_D2", "U3_D3")),
    "UP": (("U3_D3",), ("U0_D3",)),
    "DN": (("U1_D0",), ("U1_D1",)),
    "BG": (("U0_D0_BG",), ("U0_D0",)),
}


@dataclass(frozen=True)
class Condition:
    """Masks over the test sequences."""

    probes: np.ndarray
    gallery: np.ndarray


@dataclass(frozen=True)
class Folders:
    """What is known of the test sequences before any is read."""

    names: Sequence[str]
    subjects: Sequence[str]
    cameras: Sequence[str] | None = None
    dataset: str | None = None
    named_by_angle: bool = False  # The run takes its views from the folders' names.
    probe_set: Collection[str] = ()
    gallery_set: Collection[str] = ()

    def level(self, depth: int) -> np.ndarray:
        """OpenGait's type (1) or view (2) of each sequence."""
        return np.array([[*name.split("/"), "", ""][depth] for name in self.names])

    def listed_in(self, listed: Collection[str]) -> np.ndarray:
        """A partition names sequences with hyphens for slashes."""
        return np.array([name.replace("/", "-") in listed for name in self.names])


def standard_protocol(folders: Folders) -> str | None:
    """The public protocol that these folders follow, if any."""
    if folders.dataset == "GREW*":
        return "grew-star"
    if folders.listed_in(folders.probe_set).any():
        return "gait3d"
    if folders.listed_in(folders.gallery_set).any():
        return "ccgr"
    if not all(folders.level(2)):
        return None
    types, dataset = set(folders.level(1)), known_as(folders.dataset)
    # Types such as "00" and "01" could be anybody's takes, so they need a second sign.
    if types == {"00", "01"} and (folders.named_by_angle or dataset == "OUMVLP"):
        return "oumvlp"
    if {"01", "02"} <= types and (dataset == "GREW" or "probe" in folders.subjects):
        return "grew"
    return next((name for name in ("casia-b", "casia-e", "sustech1k", "ccpg") if conditions_of(name, folders)), None)


def conditions_of(name: str, folders: Folders) -> dict[str, Condition]:
    """Those that have both probes and a gallery."""
    conditions = _CONDITIONS.get(name, _everyone)(folders)
    return {key: masks for key, masks in conditions.items() if masks.probes.any() and masks.gallery.any()}


def _casia_b(folders: Folders) -> dict[str, Condition]:
    types = folders.level(1)
    gallery = np.isin(types, _CASIA_B_GALLERY)
    return {key: Condition(np.isin(types, probes), gallery) for key, probes in _CASIA_B_PROBES.items()}


def _novel_view(folders: Folders) -> dict[str, Condition]:
    return _within(_casia_b(folders), np.isin(folders.level(2), _NOVEL_VIEWS))


def _casia_e(folders: Folders) -> dict[str, Condition]:
    types = folders.level(1)
    gallery = _matching(types, r"^[HL]-scene1-nm-[12]$")
    conditions = {
        look.upper(): Condition(_matching(types, rf"^[HL]-scene(2|3|3_s)-{look}-[12]$"), gallery)
        for look in ("nm", "bg", "cl")
    }
    return _within(conditions, folders.level(2) != "270")  # OpenGait leaves this view out.


def _sustech1k(folders: Folders) -> dict[str, Condition]:
    types = folders.level(1)
    gallery = _matching(types, "00-nm")
    return {key: Condition(_matching(types, pattern), gallery) for key, pattern in _SUSTECH_PROBES.items()}


def _ccpg(folders: Folders) -> dict[str, Condition]:
    types = folders.level(1)
    return {key: Condition(np.isin(types, probes), np.isin(types, gallery)) for key, (probes, gallery) in _CCPG.items()}


def _grew_star(folders: Folders) -> dict[str, Condition]:
    first = np.unique(np.array(folders.subjects), return_index=True)[1]
    return _against_the_rest(np.isin(np.arange(len(folders.names)), first))


def _by_type(folders: Folders, probes: str, gallery: str) -> dict[str, Condition]:
    types = folders.level(1)
    return {"all": Condition(types == probes, types == gallery)}


def _against_the_rest(probes: np.ndarray) -> dict[str, Condition]:
    return {"all": Condition(probes, ~probes)}


def _everyone(folders: Folders) -> dict[str, Condition]:
    everyone = np.ones(len(folders.names), bool)
    return {"all": Condition(everyone, everyone)}


_CONDITIONS: dict[str, Callable[[Folders], dict[str, Condition]]] = {
    "casia-b": _casia_b,
    "novel-view": _novel_view,
    "casia-e": _casia_e,
    "oumvlp": lambda folders: _by_type(folders, probes="00", gallery="01"),
    "sustech1k": _sustech1k,
    "ccpg": _ccpg,
    "ccpg-reid": _ccpg,
    "ccgr": lambda folders: _against_the_rest(~folders.listed_in(folders.gallery_set)),
    "gait3d": lambda folders: _against_the_rest(folders.listed_in(folders.probe_set)),
    "grew": lambda folders: _by_type(folders, probes="02", gallery="01"),
    "grew-star": _grew_star,
}


def _within(conditions: dict[str, Condition], shown: np.ndarray) -> dict[str, Condition]:
    return {key: Condition(masks.probes & shown, masks.gallery & shown) for key, masks in conditions.items()}


def _matching(types: np.ndarray, pattern: str) -> np.ndarray:
    return np.isin(types, [kind for kind in np.unique(types) if re.search(pattern, kind)])
