"""The table of views: a CSV file that we write, or that users make in a spreadsheet."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from ..data.names import plain_name
from ..data.tables import read_number, read_rows, write_rows
from ..errors import refuse, some
from .estimate import Estimate, Stretch

_STRETCH = re.compile(r"(\d\.?\d*)-(\d\.?\d*)@(\d+\.?\d*)", re.ASCII)
_UNKNOWN = {"", "nan", "na", "n/a", "#n/a", "null", "none", "unknown", "-", "?"}


def write_table(path: Path, estimates: Mapping[str, Estimate]) -> None:
    """Columns sequence, view and confidence; and stretches, if anybody turns."""
    turning = any(estimate.stretches for estimate in estimates.values())
    rows = (
        (
            name,
            f"{estimate.view:g}" if math.isfinite(estimate.view) else "",
            f"{estimate.confidence:g}",
            " ".join(f"{s.start:g}-{s.stop:g}@{s.view:g}" for s in estimate.stretches),
        )
        for name, estimate in estimates.items()
    )
    write_rows(path, ["view", "confidence", *["stretches"] * turning], rows)


def read_table(
    path: Path,
    names: Sequence[str],
    exists: Callable[[str], bool] = lambda name: False,
    optional: Collection[str] = (),
) -> list[Estimate]:
    """The estimates of these sequences, of which the `optional` need no row. Other rows must name ones that exist."""
    table: dict[str, Estimate] = {}
    faults, twice = [], []
    for line, row in read_rows(path, "view"):
        name = plain_name(row["sequence"])
        if name in table:
            twice.append(f"{name} (line {line})")
        try:
            table[name] = _estimate(row)
        except ValueError as error:
            table[name] = Estimate()
            faults.append(f"{path}, line {line} ({name}): {error}.")
    wanted = [plain_name(name) for name in names]
    table = {**{plain_name(name): Estimate() for name in optional}, **table}
    if twice:
        faults.append(f"{path} lists sequences more than once: {some(twice)}. Keep one row for each.")
    if missing := [name for name in wanted if name not in table]:
        faults.append(f"{path} is missing {some(missing)}. Add a row for each; an empty view leaves it out.")
    if unknown := sorted(name for name in table.keys() - wanted if not exists(name)):
        faults.append(
            f"{path} lists unknown sequences: {some(unknown)}. A sequence is its folder relative to the root, "
            f"such as {wanted[0]}."
        )
    refuse(faults)
    return [table[name] for name in wanted]


def doubted(names: Sequence[str], estimates: Sequence[Estimate], min_confidence: float) -> str:
    """A sentence on the views that are given and yet not used, if there are any."""
    unused = [name for name, each in zip(names, estimates) if each.usable(0) and not each.usable(min_confidence)]
    if not unused:
        return ""
    return (
        f"Views that are not used, since their confidence is below min_confidence ({min_confidence:g}): "
        f"{len(unused):,} ({some(unused, 5)}). Where you have corrected one in a table, empty its confidence too."
    )


def _estimate(row: dict[str, str]) -> Estimate:
    if row["view"].lower() in _UNKNOWN:
        return Estimate()
    view = read_number(row["view"], "view", -360, 360, ("°", "º", "deg", "degrees"))
    confidence = read_number(row.get("confidence") or "1", "confidence", 0, 1, ("%",))
    stretches = []
    for text in row.get("stretches", "").split():
        found = _STRETCH.fullmatch(text)
        if not found or not float(found[1]) < float(found[2]) <= 1:
            raise ValueError(f'the stretch "{text}" is not start-stop@view, such as 0-0.4@90')
        stretches.append(Stretch(*map(float, found.groups())))
    return Estimate(view % 360, confidence, tuple(stretches))
