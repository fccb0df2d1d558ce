"""Rank-k and mAP, and how sure a gain is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..compute.devices import best_device
from ..errors import GoudaError
from ..method.angles import view_gap
from ..method.similarity import TILE, dot, unit_rows
from .protocols import CROSS_VIEW, Protocol

RESAMPLES = 2000


@dataclass(frozen=True)
class Retrievals:
    """One row for each time that a probe is looked up in a gallery."""

    probe: np.ndarray
    gallery_view: np.ndarray
    rank: np.ndarray  # Of the first right answer, from 1; infinite if there is none.
    precision: np.ndarray  # Average precision; NaN if there is no right answer.
    nearest: np.ndarray
    right: np.ndarray  # The best-placed right answer.
    weight: np.ndarray  # Sums to 1 over the rows that count.

    def figures(self) -> dict[str, float]:
        answered = self.weight * np.isfinite(self.precision)
        return {
            **{f"rank{k}": 100 * float(self.weight @ (self.rank <= k)) for k in (1, 5, 10)},
            "map": 100 * float(answered @ np.nan_to_num(self.precision) / answered.sum()),
        }


def retrieve(embeddings: Tensor, protocol: Protocol) -> dict[str, Retrievals]:
    """Every condition's look-ups, by cosine distance."""
    rows = unit_rows(embeddings)
    views = protocol.views if protocol.per_view else np.zeros(len(rows))
    found = {}
    for condition, probes in protocol.probes.items():
        probe, gallery_view, rank, precision, nearest, right = look_up(rows, protocol, probes, views)
        if protocol.per_view:  # As OpenGait does, a probe whose subject is not in a gallery is a miss.
            counts = views[probe] != gallery_view
            _, cell, sizes = np.unique(views[probe] + 1j * gallery_view, return_inverse=True, return_counts=True)
            weight = counts / sizes[cell]
        else:
            weight = np.isfinite(rank) * 1.0
        if not weight @ np.isfinite(rank):
            raise GoudaError(
                f"Nothing can be scored under the {protocol.name} protocol: no test subject has both a probe and, "
                "from another view, a gallery sequence. Scores need one folder for each person."
            )
        found[condition] = Retrievals(probe, gallery_view, rank, precision, nearest, right, weight / weight.sum())
    return found


def look_up(rows: Tensor, protocol: Protocol, probes: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The first six columns of `Retrievals`, with one gallery for each value of `groups`."""
    device, columns = best_device(), []
    subjects, views = torch.as_tensor(protocol.subjects, device=device), torch.as_tensor(protocol.views, device=device)
    for group in np.unique(groups[protocol.gallery & np.isfinite(groups)]):
        members = torch.from_numpy(np.flatnonzero(protocol.gallery & (groups == group)))
        gallery, gallery_rows = members.to(device), rows[members].to(device)
        for some in torch.from_numpy(np.flatnonzero(probes)).split(TILE):
            probe, similarity = some.to(device), dot(rows[some].to(device), gallery_rows)
            barred = probe[:, None] == gallery
            if protocol.name == "cross-view":
                barred |= view_gap(views[probe, None], views[gallery]) <= CROSS_VIEW
            order = similarity.masked_fill_(barred, -2).argsort(dim=1, descending=True, stable=True)
            hits = ((subjects[probe, None] == subjects[gallery]) & ~barred).gather(1, order)
            first, places = hits.byte().argmax(1), torch.arange(1, len(gallery) + 1, device=device)
            rank = torch.where(hits.any(1), first + 1, torch.inf)
            precision = (hits.cumsum(1) / places * hits).sum(1) / hits.sum(1)
            right = gallery[order.gather(1, first[:, None])[:, 0]]
            found = (column.cpu() for column in (rank, precision, gallery[order[:, 0]], right))
            columns.append((some, np.full(len(some), group), *found))
    return [np.concatenate(column) for column in zip(*columns)]


def mean_figures(found: dict[str, Retrievals]) -> dict[str, float]:
    figures = [retrievals.figures() for retrievals in found.values()]
    return {name: float(np.mean([each[name] for each in figures])) for name in figures[0]}


def gain_interval(before: dict[str, Retrievals], after: dict[str, Retrievals], subjects: np.ndarray) -> list[float]:
    """The central 95% of the gain in mean Rank-1, when the probes' subjects are resampled."""
    gain, weight = np.zeros((2, subjects.max() + 1))
    for condition, old in before.items():
        change = (after[condition].rank == 1) * 1.0 - (old.rank == 1)
        np.add.at(gain, subjects[old.probe], old.weight * change)
        np.add.at(weight, subjects[old.probe], old.weight)
    gain, weight = gain[weight > 0], weight[weight > 0]
    rng = np.random.default_rng(0)
    drawn = (rng.integers(len(gain), size=len(gain)) for _ in range(RESAMPLES))
    return np.percentile([100 * gain[who].sum() / weight[who].sum() for who in drawn], [2.5, 97.5]).tolist()


def view_matrix(embeddings: Tensor, protocol: Protocol, found: dict[str, Retrievals]) -> tuple[np.ndarray, np.ndarray]:
    """Views, and Rank-1 by probe view and gallery view (Figure 8). Estimated views go in bins of 30 degrees."""
    groups = protocol.views if protocol.per_view else np.round(protocol.views / 30) % 12 * 30
    probes = np.any(list(protocol.probes.values()), axis=0) & np.isfinite(groups)
    views = np.unique(groups[probes | (protocol.gallery & np.isfinite(groups))])
    hits, counts = np.zeros((2, len(views), len(views)))
    lookups = [[each.probe, each.gallery_view, each.rank] for each in found.values()]
    if not protocol.per_view:
        lookups = [look_up(unit_rows(embeddings), protocol, probes, groups)[:3]] if probes.any() else []
    for probe, gallery_view, rank in lookups:
        cell = np.searchsorted(views, groups[probe]), np.searchsorted(views, gallery_view)
        np.add.at(hits, cell, 100 * (rank == 1))
        np.add.at(counts, cell, np.isfinite(rank) | protocol.per_view)
    return views, hits / np.where(counts, counts, np.nan)
