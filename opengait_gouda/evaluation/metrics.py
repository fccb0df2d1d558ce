"""Rank-k, mAP, verification and open-set figures, and how sure a gain is."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from ..errors import GoudaError
from .conditions import Condition
from .distances import distances, in_tiles
from .protocols import Protocol

FALSE_RATE = 0.01  # The operating point of the verification and open-set figures.
RESAMPLES = 2000  # Enough to fix the ends of a 95% interval to about a tenth of a point.
SORTED_AT_ONCE = 2**23  # Pairs. Ranking takes about 40 bytes for each.
MATRIX_PROBES = 3000  # The report's matrix is a picture, for which a sample will do.
MATRIX_PLACES = 16  # More rows than this leave no room for the numbers.
# Distances are counted in bins of equal ratio, since one model's lie near 1 and another's near 0.001.
_LOG_RANGE, _BINS = (math.log(1e-8), math.log(1e8)), 2**16


@dataclass(frozen=True)
class LookUps:
    """One row for each time that a probe is looked up in a gallery."""

    probe: np.ndarray
    place: np.ndarray  # Of the gallery, where each place is one.
    rank: np.ndarray  # Of the first right answer, from 1; infinite if there is none.
    precision: np.ndarray  # Average precision; NaN if there is no right answer.
    nearest: np.ndarray
    right: np.ndarray  # The best-placed right answer.
    right_distance: np.ndarray
    wrong_distance: np.ndarray  # To the nearest other person: what the probe would find as a stranger.


@dataclass(frozen=True)
class Retrievals:
    """One condition's look-ups."""

    rows: LookUps
    weight: np.ndarray  # Sums to 1 over the rows that count.
    pairs: np.ndarray  # [2, bins]: the distances of pairs of one person, and of pairs of two.

    def outcomes(self, figure: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value and weight, for "map" or a rank such as "rank5"."""
        if figure != "map":
            return 100.0 * (self.rows.rank <= int(figure.removeprefix("rank"))), self.weight
        weight = self.weight * np.isfinite(self.rows.precision)
        return 100 * np.nan_to_num(self.rows.precision), weight / weight.sum()

    def figures(self) -> dict[str, float]:
        """All in percent."""
        ranking = {figure: float(np.dot(*self.outcomes(figure))) for figure in ("rank1", "rank5", "rank10", "map")}
        return {**ranking, **self._verification(), "open_set": self._open_set()}

    def _verification(self) -> dict[str, float]:
        """The equal error rate, and the true accepts at FALSE_RATE false accepts."""
        accepted = np.pad(self.pairs.cumsum(1), [(0, 0), (1, 0)])
        true_accepts, false_accepts = accepted / np.maximum(accepted[:, -1:], 1)
        equal_error = np.interp(1, true_accepts + false_accepts, false_accepts)
        return {"eer": 100 * float(equal_error), "tar": 100 * float(true_accepts[false_accepts <= FALSE_RATE].max())}

    def _open_set(self) -> float:
        """Rank-1 above the threshold at which FALSE_RATE of the probes would pass with their own person removed."""
        rows = self.rows
        as_strangers = np.sort(rows.wrong_distance[self.weight > 0])
        limit = as_strangers[int(FALSE_RATE * len(as_strangers))]
        return 100 * float(self.weight @ ((rows.rank == 1) & (rows.right_distance < limit)))


def retrieve(embeddings: Tensor, protocol: Protocol, metric: str = "cos") -> dict[str, Retrievals]:
    """The look-ups of every condition that has a right answer."""
    found = {}
    for name, condition in protocol.conditions.items():
        rows, pairs = _look_up(embeddings, protocol, condition, metric)
        if protocol.per_place:  # As OpenGait does, a probe whose subject is not in a gallery is a miss.
            own_place = protocol.places[rows.probe]
            cells = own_place * len(protocol.place_names) + rows.place
            weight = (own_place != rows.place) / np.bincount(cells)[cells]
        else:
            weight = np.isfinite(rows.rank) * 1.0
        if weight @ np.isfinite(rows.rank):
            found[name] = Retrievals(rows, weight / weight.sum(), pairs)
    if not found:
        raise GoudaError(
            f"Nothing can be scored under the {protocol.name} protocol: no test subject has both a probe and a "
            "gallery sequence that counts for it. Scores need one folder for each person, with several walks in it."
        )
    return found


def mean_figures(found: dict[str, Retrievals]) -> dict[str, float]:
    figures = [retrievals.figures() for retrievals in found.values()]
    return {name: float(np.mean([each[name] for each in figures])) for name in figures[0]}


def gain_interval(
    before: dict[str, Retrievals], after: dict[str, Retrievals], subjects: np.ndarray, figure: str = "rank1"
) -> list[float]:
    """The central 95% of the gain in a figure's mean over conditions, when the probes' subjects are resampled."""
    gain, total = np.zeros((2, subjects.max() + 1))
    for condition, old in before.items():
        old_values, weight = old.outcomes(figure)
        new_values, _ = after[condition].outcomes(figure)
        np.add.at(gain, subjects[old.rows.probe], weight * (new_values - old_values))
        np.add.at(total, subjects[old.rows.probe], weight)
    gain, total = gain[total > 0], total[total > 0]
    rng = np.random.default_rng(0)
    drawn = (rng.integers(len(gain), size=len(gain)) for _ in range(RESAMPLES))
    return np.percentile([gain[who].sum() / total[who].sum() for who in drawn], [2.5, 97.5]).tolist()


def place_matrix(
    embeddings: Tensor, protocol: Protocol, found: dict[str, Retrievals], metric: str = "cos"
) -> np.ndarray | None:
    """Rank-1 by the probe's camera or view and the gallery's (Figure 8), where there are few enough to draw."""
    size = len(protocol.place_names)
    if not 1 < size <= MATRIX_PLACES:
        return None
    if protocol.per_place:
        looked_up = [retrievals.rows for retrievals in found.values()]
    else:
        by_place = replace(protocol, name="any-view", per_place=True)
        placed = protocol.places >= 0
        looked_up = [
            _look_up(embeddings, by_place, Condition(_sample(masks.probes & placed), masks.gallery), metric)[0]
            for masks in protocol.conditions.values()
        ]
    hits, counts = np.zeros((2, size, size))
    for rows in looked_up:
        cell = protocol.places[rows.probe], rows.place
        np.add.at(hits, cell, 100 * (rows.rank == 1))
        np.add.at(counts, cell, np.isfinite(rows.rank) | protocol.per_place)
    return hits / np.where(counts, counts, np.nan)


def _sample(probes: np.ndarray) -> np.ndarray:
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(probes))[:MATRIX_PROBES]
    return np.isin(np.arange(len(probes)), chosen)


def _look_up(embeddings: Tensor, protocol: Protocol, condition: Condition, metric: str) -> tuple[LookUps, np.ndarray]:
    places = protocol.places if protocol.per_place else np.zeros_like(protocol.places)
    pieces, pairs = [], np.zeros((2, _BINS))
    for place in np.unique(places[condition.gallery & (places >= 0)]):
        gallery = np.flatnonzero(condition.gallery & (places == place))
        for tile in in_tiles(np.flatnonzero(condition.probes)):
            apart = distances(embeddings[tile], embeddings, gallery, metric)
            for rows in in_tiles(np.arange(len(tile)), max(1, SORTED_AT_ONCE // len(gallery))):
                piece, counted = _rank(apart[rows], protocol, tile[rows], gallery, place)
                pieces.append(piece)
                pairs += counted
    columns = (np.concatenate([getattr(piece, column.name) for piece in pieces]) for column in fields(LookUps))
    return LookUps(*columns), pairs


def _rank(
    apart: Tensor, protocol: Protocol, probes: np.ndarray, gallery: np.ndarray, place: int
) -> tuple[LookUps, np.ndarray]:
    """The look-ups of some probes, from their distances to the gallery, and the counts of those distances."""
    barred = torch.from_numpy(protocol.barred(probes, gallery)).to(apart.device)
    same = torch.from_numpy(protocol.subjects[probes, None] == protocol.subjects[gallery]).to(apart.device)
    ordered, order = apart.masked_fill(barred, torch.inf).sort(dim=1, stable=True)
    hits = (same & ~barred).gather(1, order)

    first = hits.byte().argmax(1, keepdim=True)
    first_miss = hits.byte().argmin(1, keepdim=True)
    positions = torch.arange(1, len(gallery) + 1, device=apart.device)
    precision = (hits.cumsum(1) / positions * hits).sum(1) / hits.sum(1)
    look_ups = LookUps(
        probe=probes,
        place=np.full(len(probes), place),
        rank=torch.where(hits.any(1), first[:, 0] + 1, torch.inf).cpu().numpy(),
        precision=precision.cpu().numpy(),
        nearest=gallery[order[:, 0].cpu().numpy()],
        right=gallery[order.gather(1, first)[:, 0].cpu().numpy()],
        right_distance=ordered.gather(1, first)[:, 0].cpu().numpy(),
        wrong_distance=torch.where(hits.all(1), torch.inf, ordered.gather(1, first_miss)[:, 0]).cpu().numpy(),
    )

    if protocol.per_place:
        elsewhere = torch.from_numpy(protocol.places[probes] != place).to(apart.device)
        ordered, hits = ordered[elsewhere], hits[elsewhere]
    of_one_person, of_all = _histogram(ordered[hits]), _histogram(ordered)
    return look_ups, np.stack([of_one_person, of_all - of_one_person])


def _histogram(apart: Tensor) -> np.ndarray:
    """Infinite distances, which barred pairs have, fall outside it."""
    low, high = _LOG_RANGE
    return apart.clamp(min=2 * math.exp(low)).log().histc(_BINS, low, high).cpu().numpy()
