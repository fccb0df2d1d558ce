"""Judging a track: is it one whole person, walking?

Lengths are in pixels of a body that is 64 high. Each limit lies beyond what whole walkers reach, real and generated,
from cameras up to 35 degrees above. A track is blamed only for what most of its frames show.
"""

from __future__ import annotations

import numpy as np

from .masks import HEIGHT, WIDTH, spread, to_width
from .switches import find_switch

SAMPLE = 9  # Frames that stand for the track.
MOST = 0.75  # Walkers are often cut as they enter and leave, and background subtraction loses heads for a while.
MIN_AREA = 0.04 * HEIGHT**2  # A slim walker from the side covers three times as much.

CROWN, HEAD, NECK = slice(0, 2), slice(2, 8), slice(4, 16)
TRUNK, LEGS, SOLES = slice(10, 34), slice(40, 64), slice(61, 64)
MAX_CROWN = 8  # A head tapers to 7 pixels or fewer. A cut through the shoulders or the chest is 12 to 30 wide.
MAX_SOLES = 9  # Feet move, so few columns at the bottom are always covered. Under a cut, the thighs' 12 or more are.
MAX_TOES = 12  # The lowest row. Only the flat feet of a slim side view reach this.
MAX_WHOLE = 0.24 * HEIGHT**2  # Only a broad person from the front covers more.
MIN_TORSO = 0.22 * HEIGHT**2  # Few whole bodies cover this much, and few without legs cover less.
MAX_HEAD = 16  # A head is up to 12 wide, with the tops of the shoulders.
MIN_GAP = 3  # Between two heads.
MAX_TRUNK = 29  # Shoulders and arms in a coat reach 26.
MAX_DOUBLED = 0.6  # Of the frames. A passer-by does no harm, but one who stays makes it a guess whom the track follows.
MIN_SWING = 0.55  # How far the legs' outline strays from its mean: 0.4 if it only flickers, and over 0.6 in a walk.
MIN_FRAMES = 6  # In fewer, the legs of someone who walks toward the camera hardly move.


def flaw(silhouettes: np.ndarray, crowded: float = 0.0) -> str | None:
    """Why uint8 [t, h, w] is of no use, as "kind: detail"; None for a good track.

    `crowded` is the share of frames from which a second person was removed before alignment.
    """
    frames = _standard(silhouettes)
    sample = frames[spread(len(frames), SAMPLE)] > 127
    if _mostly([np.count_nonzero(frame) < MIN_AREA for frame in sample]):
        return "blank: most frames show no person."
    if _mostly(_count(sample[:, CROWN], axis=2).min(axis=1) > MAX_CROWN):
        return "cut: the head is missing."
    two_heads, too_wide = _shows_two(sample)
    if crowded + np.count_nonzero(two_heads) / len(sample) > MAX_DOUBLED:
        return "doubled: most frames show a second person."
    frozen = _is_frozen(frames, sample)
    # Neither a cut body nor one that stands moves at the bottom, but the cut one was enlarged.
    if _ends_bluntly(sample) and (not frozen or np.count_nonzero(sample) > MIN_TORSO * len(sample)):
        return "cut: the legs are missing."
    if crowded + np.count_nonzero(two_heads | too_wide) / len(sample) > MOST:
        return "doubled: most frames show a shape too wide for one person."
    if frozen:
        return "frozen: the legs do not move."
    if (switch := find_switch(frames)) is not None:
        return f"switched: another person seems to take over at frame {switch + 1} of {len(frames)}."
    return None


def _standard(silhouettes: np.ndarray) -> np.ndarray:
    """[t, 64, 44], from the nearest pixels."""
    height, width = silhouettes.shape[1:]
    if height != HEIGHT:
        rows, columns = (np.arange(size * HEIGHT // height) * height // HEIGHT for size in (height, width))
        silhouettes = silhouettes[:, rows[:, None], columns]
    return to_width(silhouettes, WIDTH)


def _mostly(flags: np.ndarray | list) -> bool:
    return bool(np.count_nonzero(flags) > MOST * len(flags))


def _count(pixels: np.ndarray, axis: int) -> np.ndarray:
    """Along an axis of under 256. Counting in bytes is several times as fast as numpy's own."""
    return np.add.reduce(pixels.view(np.uint8), axis=axis, dtype=np.uint8)


def _ends_bluntly(sample: np.ndarray) -> bool:
    always_covered = _count(sample[:, SOLES], axis=0) > MOST * len(sample)
    above_knees = np.count_nonzero(always_covered) > MAX_SOLES * len(always_covered)
    # Knees swing too, but they are thicker than toes, and the body above them is too large.
    thick = [np.count_nonzero(frame[-1]) > MAX_TOES and np.count_nonzero(frame) > MAX_WHOLE for frame in sample]
    return bool(above_knees or 2 * sum(thick) > len(sample))


def _shows_two(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames with two heads apart, and those that are too wide."""
    head, _ = _span(sample[:, HEAD])
    necks, gap = _span(sample[:, NECK])  # A shorter companion's head begins lower.
    trunk, _ = _span(sample[:, TRUNK])
    return (necks > MAX_HEAD) & (gap >= MIN_GAP), (head > MAX_HEAD) | (trunk > MAX_TRUNK)


def _span(band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, the span of the columns that cover a third of the band, and the gaps within it."""
    solid = 3 * _count(band, axis=1) >= band.shape[1]
    covered = _count(solid, axis=1)
    span = np.where(covered, WIDTH - solid.argmax(axis=1) - solid[:, ::-1].argmax(axis=1), 0)
    return span, span - covered


def _is_frozen(frames: np.ndarray, sample: np.ndarray) -> bool:
    if len(frames) < MIN_FRAMES:
        return bool((frames == frames[0]).all())
    if _mostly((sample[1:] == sample[:-1]).all(axis=(1, 2))):  # The stream stalled for most of the track.
        return True
    if _swing(sample[:, LEGS]) >= MIN_SWING:
        return False
    # The sample may have met every stride at the same point, so look at each frame of some strides too.
    return _swing(frames[spread(len(frames), 20 * SAMPLE), LEGS] > 127) < MIN_SWING


def _swing(legs: np.ndarray) -> float:
    """The mean distance of the frames from their mean, for each pixel of outline."""
    share = _count(legs, axis=0) / np.float32(len(legs))
    outline = np.count_nonzero(legs[..., 1:] != legs[..., :-1]) / len(legs)
    return float((2 * share * (1 - share)).sum() / max(outline, 1))
