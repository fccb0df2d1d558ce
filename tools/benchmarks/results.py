"""Stored results, with their commit and processor, and the tables in the docs that are made from them."""

from __future__ import annotations

import json
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tools/benchmarks/results"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_TABLE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def commit() -> str:
    return subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = f"{named[1] if named else platform.processor()} ({torch.backends.cpu.get_cpu_capability()})"
    return f"{torch.cuda.get_device_name()} and {cpu}" if torch.cuda.is_available() else cpu


def store(suite: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    result = {"commit": commit(), "processor": processor(), "threads": torch.get_num_threads(), "rows": rows}
    STORED.mkdir(exist_ok=True)
    (STORED / f"{suite}.json").write_text(json.dumps(result, indent=1) + "\n")
    return result


def markdown(result: dict[str, Any]) -> str:
    columns = list({column: None for row in result["rows"] for column in row})
    lines = [columns, ["---"] * len(columns)]
    lines += [[_cell(row.get(column, "")) for column in columns] for row in result["rows"]]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    threads = "1 thread" if result["threads"] == 1 else f"{result['threads']} threads"
    return f"{table}\nMeasured at commit {result['commit']}, on {threads} of an {result['processor']}.\n"


def with_tables(page: str) -> str:
    """The page, with the stored result between each `<!-- table: SUITE -->` and `<!-- end -->`."""

    def table(found: re.Match[str]) -> str:
        stored = STORED / f"{found[2]}.json"
        text = markdown(json.loads(stored.read_text())) if stored.exists() else "Not measured.\n"
        return f"{found[1]}{text}{found[3]}"

    return _TABLE.sub(table, page)


def rewrite_docs() -> None:
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        if with_tables(text) != text:
            page.write_text(with_tables(text), encoding="utf-8")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 1 or value == 0 else f"{value:.2g}"
    return f"{value:,}" if isinstance(value, int) else str(value).replace("|", "\\|")
