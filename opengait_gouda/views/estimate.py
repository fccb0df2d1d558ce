"""From evidence about each frame to a sequence's view, its confidence, and its stretches of steady view."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..method.angles import view_gap
from ..models.view_network import BINS

CENTRES = np.arange(BINS) * 360 / BINS
AGREEMENT = 30  # Confidence is the share of the evidence within this many degrees of the estimate.
TURN = 60  # A walk that sweeps more degrees than this is split. Merely passing a camera sweeps up to about 50.
STEADY = 25  # The most that a stretch may sweep.
MIN_STRETCH = 16  # Frames: about one step.
DOUBT = 2e-3  # The least evidence for any view, so that one wrong frame cannot veto a path.
TURN_COST = 0.25  # Log-evidence for each degree: a U-turn must be borne out by about seven sure frames.
SHARP_TURN_COST = 0.02  # For each squared degree within one frame, since people turn gradually.
_GAPS = view_gap(CENTRES[:, None], CENTRES)


class Stretch(NamedTuple):
    """Part of a sequence. The ends are fractions of its length, since poses and masks drop different frames."""

    start: float
    stop: float
    view: float


@dataclass(frozen=True)
class Estimate:
    view: float = math.nan
    confidence: float = 0.0
    stretches: tuple[Stretch, ...] = ()  # Empty unless the walker turns.

    def usable(self, min_confidence: float) -> bool:
        return math.isfinite(self.view) and self.confidence >= min_confidence


def around(yaw: np.ndarray, spread: float) -> np.ndarray:
    """Evidence [t, BINS] for angles measured to about `spread` degrees. NaN says nothing."""
    weights = np.exp((np.cos(np.radians(yaw[:, None] - CENTRES)) - 1) / np.radians(spread) ** 2)
    return np.nan_to_num(weights / weights.sum(1, keepdims=True))


def summarise(evidence: np.ndarray, frames_per_row: float = 1) -> Estimate:
    """`evidence` is [t, BINS]: each row a distribution over views, or zeros where the frame is unusable."""
    if not evidence.any():
        return Estimate()
    path = _likeliest_path(evidence, frames_per_row)
    near = evidence * (_GAPS[path] <= AGREEMENT)
    confidence = round(float(near.sum() / evidence.sum()), 3)
    # Between the bins: the mean of the evidence that agrees with the path.
    pull = near @ np.exp(1j * np.radians(CENTRES)) + 1e-9 * np.exp(1j * np.radians(CENTRES[path]))
    course = np.unwrap(CENTRES[path], period=360)
    runs = _steady_runs(course, math.ceil(MIN_STRETCH / frames_per_row)) if np.ptp(course) > TURN else []
    stretches = tuple(Stretch(round(a / len(path), 4), round(b / len(path), 4), _angle(pull[a:b])) for a, b in runs)
    longest = max(stretches, key=lambda stretch: stretch.stop - stretch.start, default=None)
    return Estimate(longest.view if longest else _angle(pull), confidence, stretches)


def _angle(pull: np.ndarray) -> float:
    return round(float(np.angle(pull.sum(), deg=True)) % 360, 1) % 360


def _likeliest_path(evidence: np.ndarray, frames_per_row: float) -> np.ndarray:
    """Viterbi. Turning costs evidence, so that a moment's front-back confusion does not become a U-turn."""
    gain = np.log(evidence + DOUBT).astype(np.float32) * frames_per_row
    cost = (TURN_COST * _GAPS + SHARP_TURN_COST * _GAPS**2 / frames_per_row).astype(np.float32)
    totals = [gain[0]]
    for row in gain[1:]:
        totals.append(row + (totals[-1] - cost).max(1))
    path = [int(totals.pop().argmax())]
    while totals:
        path.append(int((totals.pop() - cost[path[-1]]).argmax()))
    return np.array(path[::-1])


def _steady_runs(course: np.ndarray, shortest: int) -> list[tuple[int, int]]:
    """The longest run that sweeps at most STEADY degrees, then the longest in what is left, and so on."""
    # For each stop, the longest run that ends there. The heap yields the longest first, and of equals the earliest.
    candidates = [(start - stop, start, stop) for stop, start in enumerate(_steady_since(course), 1)]
    heapq.heapify(candidates)
    free_since = np.zeros(len(course), np.int64)  # Where the free span around each frame begins.
    taken = np.zeros(len(course), bool)
    runs = []
    while candidates and -candidates[0][0] >= shortest:
        _, start, stop = heapq.heappop(candidates)
        if taken[stop - 1]:
            continue
        if (free := int(free_since[stop - 1])) > start:  # A run taken since has shortened this one.
            heapq.heappush(candidates, (free - stop, free, stop))
            continue
        runs.append((start, stop))
        taken[start:stop] = True
        # No run that is left is longer than this one, so frames further on cannot reach back into it.
        following = free_since[stop : 2 * stop - start]
        np.maximum(following, stop, out=following)
    return sorted(runs)


def _steady_since(course: np.ndarray) -> Iterator[int]:
    """For each frame, the earliest one since which the course has swept at most STEADY degrees."""
    last_seen: dict[float, int] = {}  # The few headings within the sweep, and the last frame of each.
    start = 0
    for frame, heading in enumerate(course.tolist()):
        for other in [other for other in last_seen if abs(other - heading) > STEADY]:
            start = max(start, last_seen.pop(other) + 1)
        last_seen[heading] = frame
        yield start


def histogram(views: Sequence[float], width: int = 18) -> str:
    """Views as rows of text, in bins centred on multiples of `width` degrees."""
    known = np.array([view for view in views if math.isfinite(view)])
    counts = np.bincount(((known + width / 2) % 360 // width).astype(int), minlength=360 // width)
    return "\n".join(
        f"{at * width:>5} {count:>8,} {'#' * math.ceil(40 * count / counts.max())}"
        for at, count in enumerate(counts)
        if count
    )
