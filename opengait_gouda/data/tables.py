"""CSV tables with a row for each sequence, as spreadsheets really save them."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ftfy import guess_bytes

from ..errors import GoudaError
from ..files import MB, read_bytes, write_atomic
from .names import readable

LIMIT = 256 * MB
MAX_TITLE_LINES = 100
DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"([+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?)\s*(°|º|deg|degrees|%)?", re.ASCII | re.IGNORECASE)
_FORMULA = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet would run a cell that starts so.


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row begins with its sequence. Cells beyond the columns are dropped."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["sequence", *columns])
    for name, *cells in rows:
        shown = f"./{name}" if name.lstrip(" ").startswith(_FORMULA) else name
        writer.writerow([readable(shown), *map(as_text, cells[: len(columns)])])
    write_atomic(path, text.getvalue())


def as_text(cell: object) -> str:
    text = readable(str(cell))
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA) and not _NUMBER.fullmatch(text) else text


def read_text(path: Path, limit: int = LIMIT) -> io.StringIO:
    """The lines of a file in UTF-8, UTF-16 or Windows-1252."""
    try:
        text, _ = guess_bytes(read_bytes(path, limit))
    except UnicodeDecodeError as error:
        raise GoudaError(f"{path} is not text: {error.reason}. Save it again as CSV.") from error
    return io.StringIO(text.removeprefix("\N{BYTE ORDER MARK}"), newline=None)


def read_rows(path: Path, column: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The line and cells of each row below the header, which is the first line that names "sequence" and `column`."""
    lines = read_text(path)
    try:
        header_line, delimiter, header = _find_header(path, lines, column)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            line = header_line + reader.line_num
            cells = [cell.strip() for cell in row]
            if not any(cells) or [cell.lower() for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                raise GoudaError(f"{path}, line {line}: more cells than columns. Is a decimal comma unquoted?")
            named = dict(zip(header, cells + [""] * len(header)))
            if not named["sequence"]:
                raise GoudaError(f"{path}, line {line}: the row names no sequence. Add it, or delete the row.")
            yield line, named
    except csv.Error as error:
        raise GoudaError(f"{path} is not a CSV table: {error}.") from error


def _find_header(path: Path, lines: Iterator[str], column: str) -> tuple[int, str, list[str]]:
    """Its line, its delimiter and its cells."""
    for line, text in zip(range(1, MAX_TITLE_LINES), lines):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip().lower() for cell in cells]
            if {"sequence", column} <= set(header):
                if header.count(column) + header.count("sequence") > 2:
                    raise GoudaError(f"{path}, line {line}: a column is named twice. Keep one of each.")
                return line, delimiter, header
    raise GoudaError(
        f'{path} has no header that names the columns "sequence" and "{column}". Save it as CSV, with one.'
    )


def read_number(text: str, column: str, low: float, high: float, units: tuple[str, ...] = ()) -> float:
    found = _NUMBER.fullmatch(unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-").replace("\xa0", " "))
    if found and (not found[4] or found[4].lower() in units):
        value = float(found[1].replace(",", ".")) / (100 if found[4] == "%" else 1)
        if low <= value <= high:
            return value
    raise ValueError(f'the {column} "{text}" is not a number from {low} to {high}')
