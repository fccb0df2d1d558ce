"""The paper's Tables 1, 3 and 5, on whichever data sets and checkpoints the data folder has. See docs/paper.md."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opengait_gouda.data.partition import read_partition
from opengait_gouda.plugin.checkout import find_checkout

from .published import ABLATIONS, CURRICULA, MODELS, TABLE_1, Row
from .results import ROOT
from .trials import shown


def rows() -> Iterator[tuple[str, str, str, Row, tuple[float, ...]]]:
    """Model, source, target, the row, and direct testing as published."""
    for (source, target), (direct, adapted) in TABLE_1.items():
        for model, before, after in zip(MODELS, direct, adapted):
            yield model, source, target, Row("GOUDA", {}, after), before
    for row in (*ABLATIONS[1:], *CURRICULA):
        yield "gaitgl", "OUMVLP", "CASIA-B", row, TABLE_1["OUMVLP", "CASIA-B"][0][2]


def measure(data: Path) -> Iterator[dict[str, Any]]:
    """`gouda run` resumes by itself, so an interrupted table loses nothing."""
    for model, source, target, row, published in rows():
        checkpoint, root = data / "checkpoints" / f"{model}-{source}.pt", data / f"{target}-pkl"
        if not (checkpoint.exists() and root.exists()):
            continue
        name = f"{model}, {source} to {target}, {row.name}"
        output = data / "runs" / re.sub(r"[^\w-]+", "_", name)
        places = {"data_cfg.dataset_name": target, "data_cfg.dataset_root": root, "output": output}
        places.update(source_checkpoint=checkpoint, source_dataset=source)
        settings = {key: json.dumps(value) for key, value in _settings(row, target).items()}
        options = [word for key, value in {**places, **settings}.items() for word in ("--set", f"{key}={value}")]
        _gouda(data / "runs", "run", str(ROOT / f"configs/gouda/{model}.yaml"), *options)
        scores = _gouda(data / "runs", "evaluate", str(output))
        conditions = [both for condition, both in scores["conditions"].items() if condition != "mean"]
        direct, adapted = ([both[which]["rank1"] for both in conditions] for which in ("direct", "adapted"))
        yield {
            "Row": name,
            "Direct": shown(direct),
            "Published direct": shown(published),
            "Adapted": shown(adapted),
            "Published": shown(row.rank1),
        }


def _settings(row: Row, target: str) -> dict[str, Any]:
    if row.method != "identities":
        return {"recipe": row.method, **row.settings}
    partition = read_partition(find_checkout() / f"datasets/{target}/{target}.json")
    return {"recipe": "fast", "labelled": partition.train, "labelled_use": "groups"}


def _gouda(runs: Path, *arguments: str) -> Any:
    """The command's result. It finds the oracle as it would any other package's recipe."""
    package = runs / "oracle-0.dist-info"
    package.mkdir(parents=True, exist_ok=True)
    (package / "entry_points.txt").write_text("[opengait_gouda.recipes]\noracle = tools.benchmarks.peers:Oracle\n")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(runs), str(ROOT)])}
    command = [sys.executable, "-m", "opengait_gouda", *arguments, "--json"]
    return json.loads(subprocess.check_output(command, env=environment))
