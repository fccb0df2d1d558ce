"""Accuracy against time on CASIA-B: python -m tools.benchmark CASIA-B-pkl [SUITE ...]

Finished runs are kept in --results, so the command resumes, and several copies can share the suites.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Optional

import numpy as np
import torch
import typer
from matplotlib.ticker import LogLocator, NullLocator

from opengait_gouda.compute.devices import keep_freed_memory
from opengait_gouda.evaluation.figures import panel

from .experiments import Experiment, measure
from .published import ABLATIONS, CURRICULA
from .results import Results

PAPER_LR = 1e-4  # See the "tuning" suite.


def paper(target: str = "test", views: str = "true", source: str = "bundled", **settings: Any) -> Experiment:
    return Experiment("paper", target, source, views, settings={"lr": PAPER_LR, **settings})


def fast(target: str = "test", views: str = "true", source: str = "bundled", **settings: Any) -> Experiment:
    return Experiment("fast", target, source, views, settings=settings)


def seeds(experiment: Experiment, count: int = 3) -> list[Experiment]:
    return [replace(experiment, seed=seed) for seed in range(count)]


def both(name: str, target: str, source: str = "bundled", count: int = 1) -> dict[str, list[Experiment]]:
    return {
        f"{name}: direct": [Experiment("direct", target, source)],
        f"{name}: paper": seeds(paper(target, source=source), count),
        f"{name}: fast": seeds(fast(target, source=source), count),
    }


SHORT = {"repeats": 2, "lr": 2e-4, "checks_per_stage": 1}
SUITES: dict[str, dict[str, list[Experiment]]] = {
    "main": {
        "Direct testing": [Experiment("direct")],
        "BatchNorm re-estimation": [Experiment("batch-norm")],
        "Per-view centring": [Experiment("centring")],
        "Nearest neighbours": seeds(Experiment("nearest")),
        "Paper recipe": seeds(paper()),
        "Fast recipe": seeds(fast()),
        "True identities": seeds(Experiment("identities")),
    },
    "tuning": {
        "Direct testing": [Experiment("direct", "tune")],
        **{f"Paper, lr {lr:g}": [paper("tune", lr=lr, checks_per_stage=1)] for lr in (3e-5, 1e-4, 3e-4)},
        **{f"Fast, lr {lr:g}": [fast("tune", lr=lr)] for lr in (5e-4, 2e-3, 5e-3)},
    },
    "ingredients": {
        "Fast recipe": [fast("tune")],
        "One stage": [fast("tune", curriculum=[100], repeats=4)],
        "BatchNorm not frozen": [fast("tune", freeze_batch_norm=False)],
        **{
            f"Without {part}": [Experiment(f"without {part}", "tune")]
            for part in ("disguises", "averaging", "view loss", "retreat")
        },
    },
    "views": {
        "Fast, silhouettes": [fast(views="silhouettes")],
        "Paper, silhouettes": [paper(views="silhouettes")],
    },
    "sparse": {**both("2 to 4 sequences", "few", count=3), **both("1 sequence", "single")},
    "strong": {
        **both("Strong source", "small", "strong"),
        "Strong source: without retreat": [Experiment("without retreat", "small", "strong")],
    },
    "wild": {
        "Direct testing": [Experiment("direct", "wild")],
        "Fast": [fast("wild", "silhouettes")],
        "Fast, turns not split": [fast("wild", "unsplit")],
        "Fast, without view loss": [Experiment("without view loss", "wild", views="silhouettes")],
        "Paper": [paper("wild", "silhouettes")],
    },
    "harm": {
        "Direct testing": [Experiment("direct", "small")],
        **{
            f"Paper, lr {lr:g}": seeds(paper("small", lr=lr, repeats=repeats, checks_per_stage=1), count)
            for lr, repeats, count in ((1e-2, 0.5, 2), (3e-3, 0.5, 2), (1e-3, 2, 1))
        },
        "Paper, shuffled views": [paper("small", "shuffled", repeats=0.5, checks_per_stage=1)],
        "Paper, collapsing": [paper("small", lr=1e-2, weight_decay=1e3, repeats=0.5, checks_per_stage=1)],
        "Fast, lr 0.2": seeds(fast("small", lr=0.2), 2),
        **{f"Fast, lr {lr:g}, 2 to 4 sequences": [fast("few", lr=lr)] for lr in (0.2, 0.06, 0.02)},
        **{f"Paper, lr {lr:g}, 2 to 4 sequences": [paper("few", lr=lr)] for lr in (1e-2, 3e-3, 1e-3)},
        **{f"Fast, lr {lr:g}": [fast("small", lr=lr)] for lr in (0.06, 0.02)},
        "Fast, shuffled views": seeds(fast("small", "shuffled"), 2),
        "Fast, collapsing": [fast("small", lr=1e-2, weight_decay=1e3)],
    },
    "table3": {
        "Direct testing": [Experiment("direct", "small")],
        **{
            row.name: [replace(paper("small", **{**SHORT, **row.settings}), method=row.method)]
            for row in ABLATIONS
            if row.method != "identities"
        },
        "Supervised (reads labels)": [Experiment("identities", "small")],
    },
    "table5": {row.name: [paper("small", **SHORT, **row.settings)] for row in CURRICULA},
}


def table(rows: dict[str, list[dict[str, Any]]]) -> str:
    lines = []
    for name, runs in rows.items():
        scores = np.array([list(run["rank1"].values()) for run in runs])
        means = scores.mean(1)
        spread = f" ± {means.std(ddof=1):.1f}" if len(runs) > 1 else ""
        kept = sum(run.get("selected_iteration") == 0 for run in runs)
        cells = [name, *(f"{value:.1f}" for value in scores.mean(0)), f"{means.mean():.1f}{spread}"]
        cells += [f"{np.mean([run['seconds'] for run in runs]):.0f}", f"{len(runs)}", f"{kept}"]
        lines.append(f"| {' | '.join(cells)} |")
    header = ["", *next(iter(rows.values()))[0]["rank1"], "Mean", "Seconds", "Runs", "Source kept"]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def plot(rows: dict[str, list[dict[str, Any]]], path: Path) -> None:
    figure, axes = panel("CASIA-B, accuracy against time", "Seconds", "Mean Rank-1 over NM, BG and CL")
    figure.set_size_inches(7, 4)
    for number, (name, (run, *_)) in enumerate(rows.items()):
        points = [
            (seconds, np.mean(list(scores.values())))
            for seconds, scores in [*run.get("curve", []), (run["seconds"], run["rank1"])]
        ]
        if run["seconds"]:
            axes.plot(*zip(*points), "o-", color=f"C{number}", label=name)
        else:
            axes.axhline(points[0][1], color=f"C{number}", linestyle=":", label=name)
    axes.set_xscale("log")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_locator=NullLocator())
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    figure.savefig(path, dpi=110)


def main(
    root: Path,
    suites: Annotated[Optional[list[str]], typer.Argument(help=f"Any of: {', '.join(SUITES)}. Default: main.")] = None,
    results: Path = Path("runs/benchmark.jsonl"),
    only: Annotated[str, typer.Option(help="Run only the rows whose names match this pattern.")] = "",
    figure: Annotated[Optional[Path], typer.Option(help="Where to plot the main suite.")] = None,
) -> None:
    keep_freed_memory()
    torch.set_num_threads(1)
    store = Results(results)
    for suite in suites or ["main"]:
        rows = {}
        for name, experiments in SUITES[suite].items():
            for each in experiments if re.search(only, name) else ():
                store.ensure(each.key, partial(measure, each, root, curve=suite == "main" and not each.seed))
            if runs := [run for each in experiments if (run := store.get(each.key))]:
                rows[name] = runs
        print(f"\n{suite}\n\n{table(rows) if rows else 'Nothing measured.'}", flush=True)
        if figure and suite == "main":
            plot(rows, figure)


if __name__ == "__main__":
    typer.run(main)
