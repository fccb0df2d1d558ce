"""The paper's figures, for one run."""

from __future__ import annotations

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..method.angles import BIN, view_bins

MODELS = {"direct": "Source model", "adapted": "Adapted model"}
_BLUE, _ORANGE, _GREY = "#2a6fbb", "#d9701a", "#777777"


def panel(title: str, x: str = "", y: str = "") -> tuple[Figure, Any]:
    """Every figure is one panel, so that a page can put them side by side or one above another."""
    figure = Figure(figsize=(4.4, 3.4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def embedding_maps(evidence: dict[str, Any]) -> list[Figure]:
    """Figure 1."""
    figures = []
    for model, title in MODELS.items():
        method, points = _flatten(evidence["sketches"][model].numpy())
        figure, axes = panel(f"{title} ({method})")
        dots = axes.scatter(*points.T, c=evidence["sketch_views"], cmap="hsv", vmin=0, vmax=360, s=12, linewidths=0)
        axes.set_axis_off()
        figure.colorbar(dots, label="View (degrees)", ticks=range(0, 361, 90))
        figures.append(figure)
    return figures


def _flatten(sketch: np.ndarray) -> tuple[str, np.ndarray]:
    if not find_spec("umap") or len(sketch) < 20:
        return "PCA", sketch[:, :2]
    from umap import UMAP

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return "UMAP", UMAP(random_state=0).fit_transform(sketch)


def progress(summary: dict[str, Any], losses: dict[str, list[float]]) -> list[Figure]:
    checks = summary["checks"]
    criterion, axes = panel("Stopping criterion", "Iteration", "SC (lower is less view-biased)")
    axes.plot([check["iteration"] for check in checks], [check["sc"] for check in checks], ".-", color=_BLUE)
    if failed := [(check["iteration"], check["sc"]) for check in checks if not check["eligible"]]:
        axes.plot(*zip(*failed), "x", color="crimson", label="not eligible")
    axes.plot(
        summary["selected_iteration"],
        summary["sc"]["adapted"],
        "*",
        color=_ORANGE,
        markersize=14,
        label="chosen",
    )
    axes.axhline(summary["sc"]["chance"], color=_GREY, linestyle="--", linewidth=1, label="chance")
    loss, loss_axes = panel("Losses", "Iteration", "Loss of a batch, smoothed")
    for name, values in losses.items():
        window = max(1, len(values) // 60)
        smooth = np.convolve(values, np.ones(window) / window, "valid")
        loss_axes.plot(np.arange(len(smooth)) + (window + 1) / 2, smooth, label=name)
    for each in (axes, loss_axes):
        for number, stage in enumerate(summary["stages"][:-1]):
            each.axvline(stage["end"], color=_GREY, linestyle=":", linewidth=1, label=None if number else "new stage")
        each.legend(frameon=False, fontsize=8)
    return [criterion, loss]


def views(evidence: dict[str, Any]) -> list[Figure]:
    """Figures 7 and 10."""
    bins = view_bins(evidence["views"]).numpy() * BIN
    present, at = np.unique(bins, return_inverse=True)
    counts = np.zeros((len(present), len(present)))
    for mined in evidence["mined"]:
        np.add.at(counts, (at[mined["anchor"].numpy()], at[mined["positive"].numpy()]), 1)
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    histogram, axes = panel("Views of the training sequences", "View (degrees)", "Sequences")
    axes.bar(present, np.bincount(at), width=BIN - 2, color=_BLUE)
    axes.set(xlim=(-BIN, 360), xticks=range(0, 361, 90))
    return [
        _heat("Where positives come from", "Positive's view", "Anchor's view", present, shares, None),
        histogram,
    ]


def rank1_matrices(scores: dict[str, Any]) -> list[Figure]:
    """Figure 8."""
    pairs = zip(MODELS.values(), scores["matrices"].numpy())
    return [
        _heat(f"{title}: Rank-1", "Gallery view", "Probe view", scores["views"], matrix, 100) for title, matrix in pairs
    ]


def correctness(shares: list[dict[str, float]]) -> Figure:
    """Figure 5."""
    figure, axes = panel("Mined examples that are right", "Stage", "Percent")
    stages = range(1, len(shares) + 1)
    for name in shares[0]:
        axes.plot(stages, [stage[name] for stage in shares], "o-", label=name)
    axes.set(ylim=(0, 103), xticks=stages)
    axes.legend(frameon=False, fontsize=8)
    return figure


def _heat(title: str, x: str, y: str, angles: Any, values: np.ndarray, top: float | None) -> Figure:
    figure, axes = panel(title, x, y)
    figure.colorbar(axes.imshow(values, vmin=0, vmax=top), label="Percent")
    ticks = range(0, len(angles), 1 + len(angles) // 8)
    labels = [f"{angles[at]:g}" for at in ticks]
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    return figure
