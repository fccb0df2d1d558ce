"""The paper's Tables 1, 3 and 5, on whichever data sets and checkpoints you have. See docs/paper.md.

python -m tools.paper_tables checkpoints --data CASIA-B=/data/CASIA-B-pkl --data OUMVLP=/data/OUMVLP-pkl
"""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Optional

import typer

from .command import gouda
from .published import ABLATIONS, CURRICULA, MODELS, TABLE_1, Row
from .results import Results

CONFIGS = Path(__file__).parents[1] / "configs/gouda"


def rows(table: int) -> Iterator[tuple[str, str, str, Row, tuple[float, ...]]]:
    """Model, source, target, the row, and direct testing as published."""
    if table == 1:
        for (source, target), (direct, adapted) in TABLE_1.items():
            for model, before, after in zip(MODELS, direct, adapted):
                yield model, source, target, Row("GOUDA", {}, after), before
    else:
        for row in ABLATIONS if table == 3 else CURRICULA:
            yield "gaitgl", "OUMVLP", "CASIA-B", row, TABLE_1["OUMVLP", "CASIA-B"][0][2]


def run(config: Path, overrides: list[str], method: str) -> dict[str, Any]:
    """`gouda run` resumes by itself, so an interrupted row loses nothing."""
    if method == "identities":
        overrides = [*overrides, "recipe=fast"]
    gouda("run", config, overrides, method)
    return gouda("evaluate", config, overrides)


def main(
    checkpoints: Annotated[Path, typer.Argument(help="A folder of MODEL-SOURCE.pt, such as gaitgl-OUMVLP.pt.")],
    data: Annotated[list[str], typer.Option(metavar="NAME=ROOT", help="A target that you have. Repeatable.")],
    table: Annotated[Optional[list[int]], typer.Option(help="1, 3 or 5. Default: all three.")] = None,
    setting: Annotated[Optional[list[str]], typer.Option("--set", help="As for gouda run, on every row.")] = None,
    only: Annotated[str, typer.Option(help="Run only the rows whose names match this pattern.")] = "",
    out: Path = Path("runs/paper"),
) -> None:
    roots = dict(pair.split("=", 1) for pair in data)
    results = Results(out / "results.jsonl")
    for number in table or (1, 3, 5):
        print(f"\nTable {number}\n\n| Row | Direct | Published | Adapted | Published |\n|---|---|---|---|---|")
        for model, source, target, row, direct in rows(number):
            name, checkpoint = f"{model}, {source} to {target}, {row.name}", checkpoints / f"{model}-{source}.pt"
            if target not in roots or not checkpoint.exists() or not re.search(only, name):
                continue
            folder = out / re.sub(r"[^\w-]+", "_", name)
            overrides = [
                *(f"data_cfg.dataset_{key}={value}" for key, value in (("name", target), ("root", roots[target]))),
                *(f"source_checkpoint={checkpoint}", f"source_dataset={source}", f"output={folder}"),
                *(setting or []),
                *(f"{key}={json.dumps(value)}" for key, value in row.settings.items()),
            ]
            scores = results.ensure(
                json.dumps(overrides), partial(run, CONFIGS / f"{model}.yaml", overrides, row.method)
            )
            conditions = [both for condition, both in scores["conditions"].items() if condition != "mean"]
            before, after = ([both[which]["rank1"] for both in conditions] for which in ("direct", "adapted"))
            cells = (" / ".join(f"{value:.1f}" for value in cell) for cell in (before, direct, after, row.rank1))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
