"""The table of views: a CSV file that we write, or that users make in a spreadsheet."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from ..errors import GoudaError, refuse, some
from ..files import MB, read_bytes, write_atomic
from .estimate import Estimate, Stretch

LIMIT = 256 * MB
_NUMBER = re.compile(r"([+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?)\s*(°|º|deg|degrees|%)?", re.ASCII | re.IGNORECASE)
_STRETCH = re.compile(r"(\d\.?\d*)-(\d\.?\d*)@(\d+\.?\d*)", re.ASCII)
_UNKNOWN = {"", "nan", "na", "n/a", "#n/a", "null", "none", "unknown", "-", "?"}


def write_table(path: Path, estimates: Mapping[str, Estimate]) -> None:
    """Columns sequence, view and confidence; and stretches, if anybody turns."""
    columns = 4 if any(estimate.stretches for estimate in estimates.values()) else 3
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["sequence", "view", "confidence", "stretches"][:columns])
    for name, estimate in estimates.items():
        shown = f"./{name}" if name[0] in "=+-@" else name  # A spreadsheet would take it for a formula.
        view = f"{estimate.view:g}" if math.isfinite(estimate.view) else ""
        stretches = " ".join(f"{s.start:g}-{s.stop:g}@{s.view:g}" for s in estimate.stretches)
        writer.writerow([shown, view, f"{estimate.confidence:g}", stretches][:columns])
    write_atomic(path, text.getvalue())


def read_table(path: Path, names: Sequence[str], exists: Callable[[str], bool] = lambda name: False) -> list[Estimate]:
    """The estimates of these sequences. The table may list others too, as long as they exist."""
    table: dict[str, Estimate] = {}
    faults, twice = [], []
    for line, row in _rows(path):
        name = _plain(row["sequence"])
        if name in table:
            twice.append(f"{name} (line {line})")
        try:
            table[name] = _estimate(row)
        except ValueError as error:
            table[name] = Estimate()
            faults.append(f"{path}, line {line} ({name}): {error}.")
    wanted = [_plain(name) for name in names]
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


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, which is the first line that names both columns."""
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = str(from_bytes(read_bytes(path, LIMIT), cp_isolation=encodings, threshold=1).best() or "")
    lines = io.StringIO(text, newline=None)
    try:
        for above, line in zip(range(1, 100), lines):
            for delimiter in ",;\t|":
                header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
                if {"sequence", "view"} <= set(header):
                    if header.count("view") + header.count("sequence") > 2:
                        raise GoudaError(f"{path}, line {above}: a column is named twice. Keep one of each.")
                    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                    for row in reader:
                        cells, at = [cell.strip() for cell in row], above + reader.line_num
                        if any(cells[len(header) :]):
                            raise GoudaError(f"{path}, line {at}: more cells than columns. Is a decimal comma unquoted?")
                        if any(cells) and [cell.lower() for cell in cells] != header:
                            yield at, dict(zip(header, cells + [""] * len(header)))
                    return
    except csv.Error as error:
        raise GoudaError(f"{path} is not a CSV table: {error}.") from error
    raise GoudaError(f'{path} has no header that names the columns "sequence" and "view". Save it as CSV, with one.')


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./").rstrip("/")


def _estimate(row: dict[str, str]) -> Estimate:
    if row["view"].lower() in _UNKNOWN:
        return Estimate()
    view = _number(row["view"], "view", -360, 360, ("°", "º", "deg", "degrees"))
    confidence = _number(row.get("confidence") or "1", "confidence", 0, 1, ("%",))
    stretches = []
    for text in row.get("stretches", "").split():
        found = _STRETCH.fullmatch(text)
        if not found or not float(found[1]) < float(found[2]) <= 1:
            raise ValueError(f'the stretch "{text}" is not start-stop@view, such as 0-0.4@90')
        stretches.append(Stretch(*map(float, found.groups())))
    return Estimate(view % 360, confidence, tuple(stretches))


def _number(text: str, column: str, low: float, high: float, units: tuple[str, ...]) -> float:
    found = _NUMBER.fullmatch(unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-").replace("\xa0", " "))
    if found and (not found[4] or found[4].lower() in units):
        value = float(found[1].replace(",", ".")) / (100 if found[4] == "%" else 1)
        if low <= value <= high:
            return value
    raise ValueError(f'the {column} "{text}" is not a number from {low} to {high}')
