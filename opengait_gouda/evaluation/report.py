"""report.html: one self-contained page, built from the run folder alone."""

from __future__ import annotations

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..engine.run_folder import EVIDENCE, IDENTITY, REPORT, SCORES, SUMMARY, RunFolder
from ..errors import GoudaError
from ..files import write_atomic


def write_report(folder: RunFolder) -> Path:
    # Imported here because they take a second, which only a finished run should pay.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from . import figures

    summary = folder.read_json(SUMMARY)
    if not summary["finished"]:
        raise GoudaError(f"The run in {folder.path} has not finished. The command that started it resumes it.")
    evidence = folder.load(EVIDENCE)
    scores = folder.load(SCORES) if "rank1" in summary else None
    shares = correct_shares(evidence) if scores else []
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(figure=_figure_url, silhouette=_silhouette_url)
    page = environment.get_template("report.jinja").render(
        name=folder.path.resolve().name,
        summary=summary,
        settings=folder.read_json(IDENTITY),
        verdict=verdict(summary),
        maps=figures.embedding_maps(evidence),
        progress=figures.progress(summary, evidence["losses"]),
        views=figures.views(evidence),
        examples=_examples(evidence),
        scores=scores,
        matrices=figures.rank1_matrices(scores) if scores and scores["views"] else [],
        shares=shares,
        correctness=figures.correctness(shares) if shares else None,
    )
    write_atomic(folder.path / REPORT, page)
    return folder.path / REPORT


def verdict(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """Two plain answers, each with its reason: is the model view-biased, and did adaptation help?"""
    sc = summary["sc"]
    bias = (
        "The source model is view-biased here."
        if summary["view_biased"]
        else "The source model shows no view bias here.",
        f"On average {sc['direct']:.2f} of a sequence's nearest neighbours share its view, "
        f"where chance gives {sc['chance']:.2f}.",
    )
    if not summary["selected_iteration"]:
        return [bias, ("Adaptation did not help, so best.pt is the source model.", summary["reason"])]
    if "rank1" not in summary:
        unscored = ' Whether recognition improved takes labelled subjects and "gouda evaluate".'
        return [bias, ("Adaptation passed its checks, which use no labels.", summary["reason"] + unscored)]
    low, high = summary["gain_interval"]
    answer = (
        "Adaptation helped."
        if low > 0
        else "Adaptation did harm."
        if high < 0
        else "Adaptation made no clear difference."
    )
    change = "Rank-1 went from {direct:.1f}% to {adapted:.1f}%".format(**summary["rank1"])
    return [
        bias,
        (answer, f"{change}; the 95% interval of the gain is {low:+.1f} to {high:+.1f}. {summary['reason']}"),
    ]


def correct_shares(evidence: dict[str, Any]) -> list[dict[str, float]]:
    """Table 6, for each stage: the percent of positives, negatives and triplets that the labels bear out."""
    subjects = np.array([name.partition("/")[0] for name in evidence["names"]])
    stages = []
    for mined in evidence["mined"]:
        anchor = subjects[mined["anchor"].numpy()]
        right = {"positives": subjects[mined["positive"].numpy()] == anchor}
        if "negative" in mined:
            right["negatives"] = subjects[mined["negative"].numpy()] != anchor
            right["triplets"] = right["positives"] & right["negatives"]
        stages.append({name: 100 * float(hits.sum()) / max(len(hits), 1) for name, hits in right.items()})
    return stages


def _examples(evidence: dict[str, Any]) -> list[list[dict[str, Any]]]:
    columns = [
        [
            {
                "role": role,
                "name": evidence["names"][at],
                "view": float(evidence["views"][at]),
                "frame": frame,
            }
            for at, frame in zip(index.tolist(), evidence["portraits"][role])
        ]
        for role, index in evidence["examples"].items()
    ]
    return [list(row) for row in zip(*columns)]


def _figure_url(figure: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return _png_url(buffer)


def _silhouette_url(frame: Tensor) -> str:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(frame.numpy()).save(buffer, format="png")
    return _png_url(buffer)


def _png_url(buffer: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
