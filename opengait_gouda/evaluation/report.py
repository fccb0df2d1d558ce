"""report.html: one self-contained page, built from the run folder alone."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import numpy as np

from ..data.survey import read_left_out
from ..engine.run_folder import BEST, EVIDENCE, IDENTITY, LEFT_OUT, REPORT, SCORES, SUMMARY, RunFolder
from ..errors import GoudaError
from . import scores
from .pages import write_page
from .verdict import verdict

LEFT_OUT_SHEET = "left-out.png"


def finished_run(path: Path) -> RunFolder:
    folder = RunFolder(path.expanduser().absolute())
    if not folder.has(SUMMARY):
        raise GoudaError(f"{path} is not a run folder: it has no {SUMMARY}.")
    if not folder.finished:
        raise GoudaError(f"The run in {path} is unfinished. The command that started it resumes it.")
    return folder


def result_of(folder: RunFolder) -> dict[str, Any]:
    return {**folder.read_json(SUMMARY), "best": str(folder.path / BEST), "report": str(folder.path / REPORT)}


def write_report(folder: RunFolder) -> Path:
    from . import figures  # matplotlib takes a second, which only a finished run should pay.

    summary = finished_run(folder.path).read_json(SUMMARY)
    evidence = folder.load(EVIDENCE)
    pictures = folder.load(SCORES) if "rank1" in summary else None
    shares = correct_shares(evidence) if pictures else []
    sheet = folder.path / LEFT_OUT_SHEET
    return write_page(
        folder.path / REPORT,
        "report.jinja",
        name=folder.path.resolve().name,
        run=shlex.quote(str(folder.path.resolve())),
        run_literal=repr(str(folder.path.resolve())),
        summary=summary,
        settings=folder.read_json(IDENTITY),
        kept=folder.kept(),
        verdict=verdict(summary),
        scores=scores,
        pictures=pictures,
        matrices=figures.rank1_matrices(pictures) if pictures else [],
        people=_people(evidence),
        left_out=read_left_out(folder.path / LEFT_OUT) if folder.has(LEFT_OUT) else {},
        left_out_sheet=sheet.read_bytes() if sheet.exists() else None,
        maps=figures.embedding_maps(evidence),
        progress=figures.progress(summary, evidence["losses"]),
        views=figures.views(evidence),
        examples=_examples(evidence),
        shares=shares,
        correctness=[figures.correctness(shares)] if shares else [],
    )


def correct_shares(evidence: dict[str, Any]) -> list[dict[str, float]]:
    """Table 6, for each stage: the percent of positives, negatives and triplets that the labels bear out."""
    if not all(evidence.get("labelled", ["/" in name for name in evidence["names"]])):
        return []
    subjects = np.array(evidence["subjects"])
    stages = []
    for mined in evidence.get("mined", []):
        anchor = subjects[mined["anchor"].numpy()]
        right = {"positives": subjects[mined["positive"].numpy()] == anchor}
        if "negative" in mined:
            right["negatives"] = subjects[mined["negative"].numpy()] != anchor
            right["triplets"] = right["positives"] & right["negatives"]
        stages.append({name: 100 * float(hits.sum()) / max(len(hits), 1) for name, hits in right.items()})
    return stages


def _walk(evidence: dict[str, Any], index: int, frame: Any, role: str = "") -> dict[str, Any]:
    view = float(evidence["views"][index])
    return {"role": f"{role} {view:.0f}°".strip(), "name": evidence["names"][index], "frame": frame}


def _people(evidence: dict[str, Any]) -> list[dict[str, Any]]:
    people = []
    for shown in evidence.get("people_shown", []):
        size = int((evidence["people"] == evidence["people"][shown[0][0]]).sum())
        people.append({"size": size, "walks": [_walk(evidence, index, frame) for index, frame in shown]})
    return people


def _examples(evidence: dict[str, Any]) -> list[tuple[dict[str, Any], ...]]:
    columns = [
        [_walk(evidence, at, frame, role) for at, frame in zip(index.tolist(), evidence["portraits"][role])]
        for role, index in evidence.get("examples", {}).items()
    ]
    return list(zip(*columns))
