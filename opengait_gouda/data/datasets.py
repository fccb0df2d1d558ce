"""The public data sets that we know by name."""

from __future__ import annotations

import re

KNOWN = (
    "CASIA-B",
    "CASIA-E",
    "OUMVLP",
    "SUSTech1K",
    "CCGR",
    "CCPG",
    "GaitLU-1M",
    "Gait3D",
    "GREW",
    "FreeGait",
)


def known_as(name: str | None) -> str | None:
    """OpenGait's spelling of a data set's name or of its usual folder: OU-MVLP and CASIA-B-pkl are known."""
    plain = re.sub(r"[\W_]", "", name or "").lower()
    for dataset in KNOWN:
        if re.fullmatch(
            dataset.replace("-", "").lower() + r"(released?|mini|sils?|silhouettes?|merged|64|44|128|pkl)*", plain
        ):
            return dataset
    return None
