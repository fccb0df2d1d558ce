"""Views from the names of folders."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..data.datasets import known_as
from ..errors import GoudaError, some
from .estimate import Estimate

_PLAIN = r"(?P<angle>\d{1,3}(\.\d{1,2})?)"
# int() and float() would read "01_0" as 10, so each data set has its own pattern.
PATTERNS = {
    "CASIA-B": _PLAIN,
    "CASIA-E": _PLAIN,
    "OUMVLP": _PLAIN,
    "SUSTech1K": r"(?P<angle>\d{3})(-far|-near)?",
    "CCGR": r"((?P<angle>\d{1,3}(_5)?)_\d|over)(\.avi)?",
}
_REMEDY = 'Set "views: silhouettes", or give a table made by "gouda views".'


def from_folders(names: Sequence[str], dataset: str | None) -> list[Estimate]:
    """The innermost folder of each sequence, as an angle."""
    known = known_as(dataset)
    if known and known not in PATTERNS:
        raise GoudaError(f"gouda.views: the folder names of {known} are not angles. {_REMEDY}")
    pattern = re.compile(PATTERNS.get(known or "", _PLAIN), re.ASCII)
    estimates = []
    for name in names:
        parent, _, folder = name.rpartition("/")
        found = pattern.fullmatch(folder) if parent else None
        angle = float(found["angle"].replace("_", ".")) if found and found["angle"] else None
        if not found or (angle or 0) > 360:
            raise GoudaError(f'gouda.views: "{folder}" in {name} is not an angle. {_REMEDY}')
        estimates.append(Estimate() if angle is None else Estimate(angle % 360, 1.0))
    angles = sorted({estimate.view for estimate in estimates if estimate.confidence})
    if len(angles) > 1 and angles[0] <= 1 and angles[-1] - angles[0] == len(angles) - 1 and len(angles) < 180:
        counted = some([f"{angle:g}" for angle in angles])
        raise GoudaError(
            f"gouda.views: the folders count {counted}, so they number cameras or takes, not angles. {_REMEDY}"
        )
    return estimates
