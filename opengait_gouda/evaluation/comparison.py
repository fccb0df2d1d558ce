"""One table over runs. Those that differ only by seed share a row."""

from __future__ import annotations

import csv
import io
import json
import statistics
import string
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Optional, Union

from ..data.tables import as_text
from ..engine.run_folder import IDENTITY, SUMMARY
from ..errors import GoudaError
from .report import finished_run
from .scores import aligned

_LATEX_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "\n": " ",
    }
)


class Spread(NamedTuple):
    mean: float
    deviation: Optional[float]  # The sample standard deviation; None for one run.


Row = dict[str, Union[str, int, Spread]]


@dataclass(frozen=True)
class Run:
    name: str
    identity: dict[str, Any]
    summary: dict[str, Any]

    @property
    def experiment(self) -> dict[str, Any]:
        """All that the result depends on, but for the seed."""
        settings = {key: value for key, value in self.identity.items() if key not in ("seed", "format")}
        return {**settings, "test set": self.summary.get("test_set", {}).get("checksum")}


def compare_runs(paths: Sequence[Path]) -> list[Row]:
    """A row for each experiment, with the mean and spread over its seeds."""
    distinct = list({path.resolve(): path for path in paths}.values())
    experiments: dict[str, list[Run]] = {}
    for run in map(_read, distinct):
        key = json.dumps([run.experiment, run.summary.get("protocol")], sort_keys=True)
        experiments.setdefault(key, []).append(run)
    firsts = [runs[0] for runs in experiments.values()]
    return [_row(runs, _differences(runs[0], firsts)) for runs in experiments.values()]


def _cells(rows: list[Row], plus_minus: str = "±") -> list[list[str]]:
    """A header and rows of text, without the columns that are empty."""
    columns = _columns(rows)
    return [columns, *([_text(row.get(column, ""), plus_minus) for column in columns] for row in rows)]


def as_records(rows: list[Row]) -> list[dict[str, Any]]:
    """For CSV and JSON, where a mean and its spread are two numbers."""
    records: list[dict[str, Any]] = [{} for _ in rows]
    for column in _columns(rows):
        has_spread = any(isinstance(row.get(column), Spread) for row in rows)
        for row, record in zip(rows, records):
            value = row.get(column)
            if has_spread:
                numbers = value if isinstance(value, Spread) else (None, None)
                record[column], record[f"{column} sd"] = (at if at is None else round(at, 2) for at in numbers)
            else:
                record[column] = value
    return records


def formatted(rows: list[Row], style: str) -> str:
    styles = {"text": lambda rows: aligned(_cells(rows)) + "\n", "csv": _as_csv, "latex": _as_latex}
    if style not in styles:
        raise GoudaError(f'--format is one of {", ".join(styles)}, not "{style}".')
    return styles[style](rows)


def _as_csv(rows: list[Row]) -> str:
    records = as_records(rows)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows(["" if cell is None else as_text(cell) for cell in record.values()] for record in records)
    return text.getvalue()


def _as_latex(rows: list[Row]) -> str:
    header, *body = (
        " & ".join(cell.translate(_LATEX_ESCAPES).replace("\0", r"$\pm$") for cell in cells) + r" \\"
        for cells in _cells(rows, plus_minus="\0")
    )
    alignment = "l" + "r" * (len(_columns(rows)) - 1)
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", header, r"\hline", *body, r"\end{tabular}", ""])


def _read(path: Path) -> Run:
    folder = finished_run(path)
    return Run(str(path), folder.read_json(IDENTITY), folder.read_json(SUMMARY))


def _differences(run: Run, others: list[Run]) -> str:
    """What sets this run apart. A recipe's own settings are compared only within that recipe."""
    same_recipe = [other for other in others if other.summary["recipe"] == run.summary["recipe"]]
    differences = []
    for key, value in run.experiment.items():
        is_setting = " " not in key  # The rest of run.json is checksums, under keys that are phrases.
        rivals = same_recipe if is_setting else others
        if key != "recipe" and value is not None and any(other.experiment.get(key) != value for other in rivals):
            differences.append(f"{key}={value}")
    return "; ".join(differences)


def _row(runs: list[Run], differences: str) -> Row:
    summaries = [run.summary for run in runs]
    first = summaries[0]
    row: Row = {"run": _common_name(runs), "recipe": first["recipe"], "differs in": differences, "runs": len(runs)}
    if "rank1" in first:
        row["protocol"] = first["protocol"]
        row["people"] = first.get("test_set", {}).get("people", "")
        row["direct Rank-1"] = Spread(statistics.fmean(summary["rank1"]["direct"] for summary in summaries), None)
        row["Rank-1"] = _spread([summary["rank1"]["adapted"] for summary in summaries])
        conditions = [name for name in first["conditions"] if name not in ("mean", "all")]
        for name in conditions:
            row[name] = _spread([summary["conditions"][name]["adapted"]["rank1"] for summary in summaries])
        row["mAP"] = _spread([_adapted_map(summary) for summary in summaries])
    row["seconds"] = _spread([summary["seconds"] for summary in summaries])
    return row


def _adapted_map(summary: dict[str, Any]) -> float:
    """Earlier releases stored it only in the last row of the conditions."""
    return summary["map"]["adapted"] if "map" in summary else [*summary["conditions"].values()][-1]["adapted"]["map"]


def _common_name(runs: list[Run]) -> str:
    names = [run.name for run in runs]
    unnumbered = {name.rstrip(string.digits) for name in names}
    return f"{unnumbered.pop()}*" if len(names) > len(unnumbered) == 1 else ", ".join(names)


def _spread(values: list[float]) -> Spread:
    return Spread(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


def _columns(rows: list[Row]) -> list[str]:
    filled = dict.fromkeys(column for row in rows for column, value in row.items() if value != "")
    return sorted(filled, key=lambda column: column == "seconds")


def _text(value: str | int | Spread, plus_minus: str) -> str:
    if not isinstance(value, Spread):
        return str(value)
    return f"{value.mean:.1f}" if value.deviation is None else f"{value.mean:.1f} {plus_minus} {value.deviation:.1f}"
