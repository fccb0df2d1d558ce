"""Finding the frame at which a tracker jumped from one person to another.

No one sign shows a switch, since each has an innocent cause. The evidence is the product of five, cheapest first:

- The outline jolts from one frame to the next. So it does where frames were dropped.
- The change lasts. So does that of a turn.
- Each frame has parts that the other lacks. A hole, or a patch of background that clings to the body, is in one only.
- The head is one that was not seen before.
- One frame is not the other enlarged, as it is when the mask loses its head or feet.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from .alignment import align_body
from .masks import HEIGHT, WIDTH, to_width

STEP = 13  # Frames in which the swing of the limbs averages out.
MIN_SIDE = 8  # Frames that each person must have.
SUSPECTS = 2  # The sharpest jolts are looked at.
ROUNDING = 0.3  # The variance, in squared pixels, that alignment alone gives a row's width.
STILL = 0.02  # Added to each frame's movement, so that none is infinitely larger than its neighbours'.
NEARBY = 8  # Frames on either side that show how much movement is usual.
# These limits, and the powers in the evidence, were chosen on the people that the benchmarks set aside for tuning.
MIN_JOLT = 1.5  # Times the usual movement. Below this, a frame is not looked at.
SUSPICIOUS = 8.0  # Below this the slower tests seldom make a switch of it.
MAX_NOVELTY = 5  # The most that a new head is expected to add.
TYPICAL_PARTS = 60  # Pixels that one person has and the next lacks.
CERTAIN = 22.0  # One clean track in 400 reaches this.
OTHER_STEP = 6  # Frames further apart than this are alike only because the walk repeats itself.
HEAD, HEAD_COLUMNS = slice(0, 14), slice(8, 36)
LOST_ROWS = ((3, 0), (6, 0), (9, 0), (12, 0), (0, 4), (0, 9), (0, 16))  # At the top and at the bottom.
MAX_CROWN, MAX_BROW, MAX_FEET = 8.5, 12.5, 22  # The widest that rows 0, 2 and 62 of a whole body are.
MAX_MEAN_WIDTH = 0.3 * HEIGHT
MAX_SHIFT = 4  # Columns by which a limb, or a clinging patch, moves the centre.
CHUNK = 1024  # Frames held as floats at a time.
ROWS = HEIGHT // 2
_TRUNK = (np.arange(ROWS) >= 2) & (np.arange(ROWS) < 18)
_OFFSETS = (2 * (np.eye(ROWS) - _TRUNK[:, None] / _TRUNK.sum())).astype(np.float32)
_MOMENTS = np.stack([np.ones(WIDTH), np.arange(WIDTH) - WIDTH / 2], axis=1).astype(np.float32) / 255


def find_switch(frames: np.ndarray) -> int | None:
    """The first frame of a second person in aligned uint8 [t, 64, 44], if there is one."""
    if len(frames) < 2 * MIN_SIDE:
        return None
    outlines = _outlines(frames)
    # A video may show each frame twice, and then every new frame would be a jolt.
    is_new = np.concatenate([[True], (outlines[1:] != outlines[:-1]).any(axis=1)])
    usable = np.flatnonzero(is_new & _is_whole(outlines[:, :ROWS]))
    if len(usable) < 2 * MIN_SIDE:
        return None
    outlines = outlines[usable]
    places = is_new.cumsum()[usable]
    neighbours = np.concatenate([[False], places[1:] - places[:-1] == 1])

    for at, jolt in _sharpest_jolts(outlines, neighbours):
        evidence = jolt**3 * _lasting_change(outlines, at, STEP)
        if evidence < SUSPICIOUS:
            continue
        before, after = usable[max(0, at - 4 * STEP) : at], usable[at : at + 4 * STEP]
        last, first = frames[before[-1]], frames[after[0]]
        evidence = min(evidence, jolt**3 * _lasting_change(outlines, at, 2 * STEP)) * _mutual_difference(last, first)
        if evidence < CERTAIN / MAX_NOVELTY:
            continue
        evidence *= _head_novelty(frames, before, after)
        if evidence > CERTAIN and evidence * _not_rescaled(last, first) ** 3 > CERTAIN:
            return int(after[0])
    return None


def _outlines(frames: np.ndarray) -> np.ndarray:
    """[t, 64]: the width of every second row, then twice its offset from the trunk. Neither depends on the centring."""
    chunks = (frames[start : start + CHUNK, ::2].astype(np.float32) for start in range(0, len(frames), CHUNK))
    moments = np.concatenate([chunk.reshape(-1, WIDTH) @ _MOMENTS for chunk in chunks]).reshape(-1, ROWS, 2)
    widths = moments[..., 0]
    centres = moments[..., 1] / (widths + 0.5)  # An empty row counts as central.
    return np.concatenate([widths, centres @ _OFFSETS], axis=1)


def _is_whole(widths: np.ndarray) -> np.ndarray:
    """Frames with a narrow head and feet. As someone enters or is cut, the outline jolts for another reason."""
    head = (widths[:, 0] <= MAX_CROWN) & (widths[:, 1] <= MAX_BROW)
    return head & (widths[:, -1] <= MAX_FEET) & (_mean(widths.T) < MAX_MEAN_WIDTH)


def _sharpest_jolts(outlines: np.ndarray, neighbours: np.ndarray) -> Iterator[tuple[int, float]]:
    """Frames that follow their neighbour with the most movement, and how many times the usual that is."""
    steps = np.square(outlines[1:] - outlines[:-1])
    # Under the logarithm, many rows that move a little count for more than a few that a hole moves far.
    row_moves = np.log1p(steps / (_mean(steps) + ROUNDING))
    moves = np.concatenate([[0], _mean(row_moves.T)]) + STILL
    side = max(MIN_SIDE, min(len(moves) // 6, 2 * STEP))
    frames = side + np.flatnonzero(neighbours[side : len(moves) - side + 1])
    adjacent = np.maximum(moves[frames - 1], moves[frames + 1])  # One bad frame makes two jolts in a row.
    for rank in np.argsort(adjacent / moves[frames] ** 2, kind="stable")[:SUSPECTS]:
        at = int(frames[rank])
        usual = statistics.median(moves[at - NEARBY : at + NEARBY + 1].tolist())
        if (jolt := float(2 * moves[at] / (adjacent[rank] + usual))) > MIN_JOLT:
            yield at, jolt


def _lasting_change(outlines: np.ndarray, at: int, reach: int) -> float:
    """The squared difference of the mean outlines of `reach` frames before and after, against their variance."""
    before, after = outlines[max(0, at - reach) : at], outlines[at : at + reach]
    mean_before, mean_after = _mean(before), _mean(after)
    variance = _mean(np.square(before - mean_before)) + _mean(np.square(after - mean_after))
    change = mean_after - mean_before
    return float(change @ (change / (variance + ROUNDING))) / len(change)


def _mean(rows: np.ndarray) -> np.ndarray:
    """numpy's own takes three times as long on so few rows."""
    return _averager(len(rows)) @ rows


@lru_cache(maxsize=512)
def _averager(count: int) -> np.ndarray:
    return np.full(count, 1 / count, np.float32)


def _head_novelty(frames: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    """How unlike any earlier head the later ones are, against how well a head is matched in another step."""
    both = np.concatenate([before, after])
    heads = frames[both, HEAD, HEAD_COLUMNS].reshape(len(both), -1) * np.float32(1 / 255)
    products = heads @ heads.T
    squares = products.diagonal() + 0.5  # No two heads count as less than a pixel apart.
    distances = squares[:, None] + squares - 2 * products
    in_another_step = np.where(np.abs(both[:, None] - both) > OTHER_STEP, distances, np.inf)
    return float(
        distances[: len(before), len(before) :].min() / statistics.median(in_another_step.min(axis=1).tolist())
    )


def _not_rescaled(before: np.ndarray, after: np.ndarray) -> float:
    """The share of the difference that is left if one frame is the other, less its head or feet and enlarged."""
    enlarged = (
        _distance(to_width(align_body(whole[top : HEIGHT - bottom], 0, WIDTH, HEIGHT), WIDTH), other)
        for whole, other in ((before, after), (after, before))
        for top, bottom in LOST_ROWS
    )
    return min(enlarged) / _distance(before, after)


def _mutual_difference(first: np.ndarray, second: np.ndarray) -> float:
    """The smaller of the two frames' own parts, weighted by how evenly they share the difference."""
    distance = _distance(first, second)
    surplus = abs(np.count_nonzero(first > 127) - np.count_nonzero(second > 127))
    own = max(1.0, (distance - surplus + 1) / 2)
    return float(own / TYPICAL_PARTS * 2 * own / (distance + 1))


def _distance(first: np.ndarray, second: np.ndarray) -> int:
    """The pixels that differ, where the two frames are best laid over each other, and one more."""
    padded, fixed = np.zeros((HEIGHT, WIDTH + 2 * MAX_SHIFT), bool), second > 127
    padded[:, MAX_SHIFT:-MAX_SHIFT] = first > 127
    shifted = (padded[:, start : start + WIDTH] for start in range(2 * MAX_SHIFT + 1))
    return 1 + min(int(np.count_nonzero(moved != fixed)) for moved in shifted)
