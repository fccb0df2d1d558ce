"""CSV tables with a row for each sequence, as spreadsheets really save them."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bs4.dammit import UnicodeDammit

from ..errors import GoudaError
from ..files import MB, read_bytes, write_atomic

LIMIT = 256 * MB
_NUMBER = re.compile(r"([+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?)\s*(°|º|deg|degrees|%)?", re.ASCII | re.IGNORECASE)


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row begins with its sequence. Cells beyond the columns are dropped."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["sequence", *columns])
    for name, *cells in rows:
        shown = f"./{name}" if name[0] in "=+-@" else name  # A spreadsheet would take it for a formula.
        writer.writerow([shown, *cells[: len(columns)]])
    write_atomic(path, text.getvalue())


def read_rows(path: Path, column: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, which is the first line that names "sequence" and `column`."""
    text = UnicodeDammit(read_bytes(path, LIMIT), user_encodings=["utf-8", "cp1252"]).unicode_markup
    lines = io.StringIO(text, newline=None)
    try:
        for above, line in zip(range(1, 100), lines):
            for delimiter in ",;\t|":
                header = [
                    cell.strip().lower()
                    for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                ]
                if {"sequence", column} <= set(header):
                    if header.count(column) + header.count("sequence") > 2:
                        raise GoudaError(f"{path}, line {above}: a column is named twice. Keep one of each.")
                    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                    for row in reader:
                        cells, at = [cell.strip() for cell in row], above + reader.line_num
                        if any(cells[len(header) :]):
                            raise GoudaError(
                                f"{path}, line {at}: more cells than columns. Is a decimal comma unquoted?"
                            )
                        if any(cells) and [cell.lower() for cell in cells] != header:
                            named = dict(zip(header, cells + [""] * len(header)))
                            if not named["sequence"]:
                                raise GoudaError(
                                    f"{path}, line {at}: the row names no sequence. Add it, or delete the row."
                                )
                            yield at, named
                    return
    except csv.Error as error:
        raise GoudaError(f"{path} is not a CSV table: {error}.") from error
    raise GoudaError(
        f'{path} has no header that names the columns "sequence" and "{column}". Save it as CSV, with one.'
    )


def plain_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./").rstrip("/")


def read_number(text: str, column: str, low: float, high: float, units: tuple[str, ...] = ()) -> float:
    found = _NUMBER.fullmatch(unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-").replace("\xa0", " "))
    if found and (not found[4] or found[4].lower() in units):
        value = float(found[1].replace(",", ".")) / (100 if found[4] == "%" else 1)
        if low <= value <= high:
            return value
    raise ValueError(f'the {column} "{text}" is not a number from {low} to {high}')
