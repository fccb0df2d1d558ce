"""The paper's figures, for one run."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .metrics import MATRIX_PLACES
from .protocols import VIEW_SECTOR

MODELS = {"direct": "Source model", "adapted": "Adapted model"}
UMAP_POINTS = 20  # It looks at 15 neighbours of each point.
SMOOTHED_POINTS = 60
_BLUE, _ORANGE, _GREY = "#2a6fbb", "#d9701a", "#777777"


def panel(title: str, x: str = "", y: str = "", height: float = 3.4) -> tuple[Figure, Any]:
    """Every figure is one panel, so that a page can put them side by side or one above another."""
    figure = Figure(figsize=(4.4, height), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def embedding_maps(evidence: dict[str, Any]) -> list[Figure]:
    """Figure 1."""
    figures = []
    for model, sketch in evidence.get("sketches", {}).items():
        if sketch.shape[1] < 2:
            continue
        method, points = _flatten(sketch.numpy())
        figure, axes = panel(f"{MODELS[model]} ({method})")
        dots = axes.scatter(*points.T, c=evidence["sketch_views"], cmap="hsv", vmin=0, vmax=360, s=12, linewidths=0)
        axes.set_axis_off()
        figure.colorbar(dots, label="View (degrees)", ticks=range(0, 361, 90))
        figures.append(figure)
    return sorted(figures, key=lambda figure: figure.axes[0].get_title(), reverse=True)


def _flatten(sketch: np.ndarray) -> tuple[str, np.ndarray]:
    if not find_spec("umap") or len(sketch) < UMAP_POINTS:
        return "PCA", sketch[:, :2]
    from umap import UMAP

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return "UMAP", UMAP(random_state=0).fit_transform(sketch)


def progress(summary: dict[str, Any], losses: dict[str, list[float]]) -> list[Figure]:
    checks = summary["checks"]
    figures = [_stopping_criterion(summary)] if len(checks) > 1 else []
    # Shares have one axis between them. A count, such as the effective rank, would flatten them.
    names = [name for name in checks[0] if name not in ("iteration", "sc", "eligible", "losses_found")]
    shares = [name for name in names if all(0 <= (check.get(name) or 0) <= 1 for check in checks)]
    if figures and shares:
        figures.append(_validation(checks, shares))
    if any(losses.values()):
        figures.append(_losses(losses))
    for figure in figures:
        axes = figure.axes[0]
        for number, stage in enumerate(summary["stages"][:-1]):
            axes.axvline(stage["end"], color=_GREY, linestyle=":", linewidth=1, label=None if number else "new stage")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.legend(frameon=False, fontsize=8)
    return figures


def _stopping_criterion(summary: dict[str, Any]) -> Figure:
    figure, axes = panel("Stopping criterion", "Iteration", "SC (lower is less view-biased)")
    checks = summary["checks"]
    axes.plot([check["iteration"] for check in checks], [check["sc"] for check in checks], ".-", color=_BLUE)
    if barred := [(check["iteration"], check["sc"]) for check in checks if not check.get("eligible", True)]:
        axes.plot(*zip(*barred), "x", color="crimson", label="not eligible")
    axes.plot(summary["selected_iteration"], summary["sc"]["adapted"], "*", color=_ORANGE, ms=14, label="chosen")
    axes.axhline(summary["sc"]["chance"], color=_GREY, linestyle="--", linewidth=1, label="chance")
    return figure


def _validation(checks: list[dict[str, Any]], names: list[str]) -> Figure:
    figure, axes = panel("Validation", "Iteration", "Score (higher is better)")
    for name in names:
        axes.plot([check["iteration"] for check in checks], [check.get(name) for check in checks], ".-", label=name)
    return figure


def _losses(losses: dict[str, list[float]]) -> Figure:
    figure, axes = panel("Losses", "Gradient step", "Loss of a batch, smoothed")
    for name, values in losses.items():
        window = max(1, len(values) // SMOOTHED_POINTS)
        smooth = np.convolve(values, np.ones(window) / window, "valid")
        axes.plot(np.arange(len(smooth)) + (window + 1) / 2, smooth, label=name)
    return figure


def views(evidence: dict[str, Any]) -> list[Figure]:
    """Figures 7 and 10."""
    angles, cells = _even_cells(evidence["views"].numpy())
    step = angles[1] - angles[0] if len(angles) > 1 else VIEW_SECTOR
    histogram, axes = panel("Views of the training sequences", "View (degrees)", "Sequences", height=4.2)
    axes.bar(angles, np.bincount(cells, minlength=len(angles)), width=0.85 * step, color=_BLUE)
    axes.set(xlim=(-step, 360), xticks=range(0, 361, 90))

    counts = np.zeros((len(angles), len(angles)))
    for mined in pairs_mined(evidence):
        np.add.at(counts, (cells[mined["anchor"].numpy()], cells[mined["positive"].numpy()]), 1)
    if not counts.any() or len(angles) < 2:
        return [histogram]
    totals = counts.sum(1, keepdims=True)
    shares = 100 * counts / np.where(totals, totals, np.nan)
    labels = [f"{angle:g}" for angle in angles]
    return [histogram, _heat("Where positives come from, %", "Positive's view", "Anchor's view", labels, shares, None)]


def pairs_mined(evidence: dict[str, Any]) -> list[dict[str, Any]]:
    """The stages that mined anchors and positives. Other recipes mine other things."""
    return [stage for stage in evidence.get("mined", []) if {"anchor", "positive"} <= stage.keys()]


def _even_cells(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced angles, and the nearest to each view: a studio's own cameras if they are so, or else sectors."""
    angles = np.unique(views)
    if len(angles) <= MATRIX_PLACES and len(np.unique(np.diff(angles))) <= 1:
        return angles, np.searchsorted(angles, views)
    sectors = np.round(views / VIEW_SECTOR).astype(int) % (360 // VIEW_SECTOR)
    return np.arange(sectors.min(), sectors.max() + 1) * VIEW_SECTOR, sectors - sectors.min()


def rank1_matrices(pictures: dict[str, Any]) -> list[Figure]:
    """Figure 8."""
    if len(pictures["views"]) < 2:
        return []
    place = pictures.get("place", "view")
    labels = [label if isinstance(label, str) else f"{label:g}" for label in pictures["views"]]
    return [
        _heat(f"{title}: Rank-1, %", f"Gallery's {place}", f"Probe's {place}", labels, matrix, 100)
        for title, matrix in zip(MODELS.values(), pictures["matrices"].numpy())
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


def _heat(title: str, x: str, y: str, labels: Sequence[str], values: np.ndarray, top: float | None) -> Figure:
    """Every cell carries its number, so there is no colour bar to read."""
    figure, axes = panel(title, x, y, height=4.2)
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=top)
    size = min(11, 90 / len(labels))  # Points: three digits then fill a cell.
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            colour = "white" if image.norm(value) > 0.6 else "black"
            axes.text(column, row, f"{value:.0f}", ha="center", va="center", fontsize=size, color=colour)
    short = [label if len(label) <= 12 else f"{label[:5]}…{label[-6:]}" for label in labels]
    text = {"fontsize": min(9, size), "parse_math": False}
    axes.set_xticks(range(len(labels)), short, rotation=45 * (max(map(len, short)) > 3), **text)
    axes.set_yticks(range(len(labels)), short, **text)
    return figure
