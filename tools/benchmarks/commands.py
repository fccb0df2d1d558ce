"""CPU seconds of each command and public function, on few and on many of CASIA-B's subjects."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from opengait_gouda import adapt, embed, estimate_views, load_model, select_triplets, stopping_criterion
from opengait_gouda.data.index import listing

SIZES = (5, 15)  # Subjects, of 110 sequences each.
RECIPE = "instant"  # The recipes have a suite of their own. With this one, the time is the command's.
COMMANDS = (
    "--help",
    "views CASIA-B --from silhouettes",
    f"init --data CASIA-B --recipe {RECIPE} --out a.yaml",
    "check a.yaml",
    "run a.yaml",
    "evaluate runs/a",
    "report runs/a",
    "compare runs/a",
    "embed CASIA-B --run runs/a --out all.npz",
    "match --run runs/a --gallery all.npz --probe probes --out matches.csv",
    "keep runs/a --iter 0",
)


def measure(data: Path) -> Iterator[dict]:
    columns = {f"{110 * people:,} sequences": _timings(data / "CASIA-B-pkl", people) for people in SIZES}
    for name in next(iter(columns.values())):
        yield {"Command": f"`{name}`", **{size: timings[name] for size, timings in columns.items()}}


def _cpu_seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    """Of this process and those that it waits for."""
    before = sum(os.times()[:4])
    work(*arguments, **options)
    return sum(os.times()[:4]) - before


def _timings(root: Path, people: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "CASIA-B")
        target.mkdir()
        subjects = listing(root)[0]
        for subject in subjects[-people:]:
            (target / subject).symlink_to(root / subject)
        Path(scratch, "probes").symlink_to(root / subjects[0])

        timings = {}
        for command in COMMANDS:
            line = [sys.executable, "-m", "opengait_gouda", *command.split()]
            seconds = _cpu_seconds(subprocess.run, line, cwd=scratch, check=True, capture_output=True)
            timings[f"gouda {command.split()[0]}"] = seconds

        model, embedded = load_model(), []
        timings["load_model"] = _cpu_seconds(load_model, Path(scratch, "runs/a"))
        timings["embed"] = _cpu_seconds(lambda: embedded.extend(embed(model, target)))
        timings["adapt"] = _cpu_seconds(adapt, model, target, recipe=RECIPE)
        timings["estimate_views"] = _cpu_seconds(estimate_views, target, "silhouettes")
    names, embeddings = embedded
    views = [float(name[-3:]) for name in names]
    for function in (select_triplets, stopping_criterion):
        timings[function.__name__] = _cpu_seconds(function, embeddings, views)
    return timings
