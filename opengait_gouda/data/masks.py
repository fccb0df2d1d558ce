"""The one path from any mask to a silhouette: decide what is foreground, keep the body, align."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import GoudaError
from .alignment import align_body, is_aligned, resize
from .body import MIN_PIXELS, find_body
from .foreground import Foreground, NotAMask, find_foreground

HEIGHT = 64
WIDTH = 44
MAX_FRAMES = 100_000
MIN_SIDE = 16  # Pixels. Rows of keypoints are narrower than this, and no usable mask is.
SAMPLE = 6  # Frames from which a sequence's levels are read.


class BadTrack(GoudaError):
    """A sequence that reads, but gives no silhouettes. `kind` names the cause in a word."""

    def __init__(self, message: str, kind: str = "unreadable") -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Masks:
    """Frames [h, w] or [h, w, channels] that are decoded one at a time."""

    frames: Iterable[np.ndarray]
    sample: Sequence[np.ndarray]  # A few of them, spread over the sequence.
    lossy: bool = False


@dataclass(frozen=True)
class Silhouettes:
    frames: np.ndarray  # uint8 [t, height, width]
    aligned_size: tuple[int, int] | None = None  # The stored size, if the frames came aligned.
    crowded: float = 0.0  # The share of frames from which a second person was removed.


def to_silhouettes(stored: Any, where: str, height: int = HEIGHT, parsing: bool = False) -> Silhouettes:
    """Silhouettes from `Masks`, an array or a list of frames. With `parsing`, the body keeps its part labels.

    Frames that are already aligned keep their place, and clean ones of this height their every bit.
    """
    if not isinstance(stored, Masks):
        frames = as_frames(stored, where)
        if isinstance(frames, np.ndarray) and _is_finished(frames, height):
            return Silhouettes(frames, frames.shape[1:])
        stored = Masks(frames, [frames[at] for at in spread(len(frames))])
    try:
        foreground = find_foreground(stored.sample, stored.lossy)
    except NotAMask:
        raise BadTrack(
            f"{where} holds photographs or camera footage, not masks. Track and segment the people first, and "
            "save each track's masks.",
            "photographs",
        ) from None
    if parsing:
        foreground = _labels(foreground, where)

    sample = [foreground.mask(foreground.contrast(frame)) for frame in stored.sample]
    one_size = len({mask.shape for mask in sample}) == 1
    if one_size and is_aligned([mask > 0 for mask in sample] if parsing else sample):
        masks = (foreground.mask(foreground.contrast(frame)) for frame in stored.frames)
        resized = [resize(mask, height, nearest=parsing) for mask in masks]
        if len({frame.shape for frame in resized}) > 1:
            raise GoudaError(f"{where} holds aligned frames and others of another size. Remove those.")
        return Silhouettes(np.stack(resized), sample[0].shape)
    aligned, crowded = _aligned(stored.frames, foreground, height, parsing)
    if not aligned:
        raise BadTrack(f"{where} has no frame with a person in it.", "blank")
    return Silhouettes(np.stack(aligned), crowded=crowded / len(aligned))


def align(masks: Iterable[np.ndarray], size: int = HEIGHT) -> np.ndarray:
    """Clean masks (0 to 255) to uint8 [t, size, size], exactly as OpenGait's pretreatment: specks count as body."""
    frames = []
    for mask in masks:
        rows = mask.sum(axis=1, dtype=np.int64)
        if rows.sum() >= MIN_PIXELS * 255:
            top, bottom = np.flatnonzero(rows)[[0, -1]]
            frames.append(align_body(mask[top : bottom + 1], 0, mask.shape[1], size))
    return np.array(frames, np.uint8).reshape(-1, size, size)


def to_width(frames: np.ndarray, width: int) -> np.ndarray:
    """Crop or pad [..., w] evenly on both sides."""
    extra = frames.shape[-1] - width
    if extra >= 0:
        return frames[..., extra // 2 : extra // 2 + width]
    left = -extra // 2
    return np.pad(frames, [(0, 0)] * (frames.ndim - 1) + [(left, -extra - left)])


def spread(length: int, count: int = SAMPLE) -> list[int]:
    """The middles of up to `count` equal parts of a sequence."""
    count = min(count, length)
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


def as_frames(stored: Any, where: str) -> np.ndarray | list[np.ndarray]:
    """An array [t, h, w] or [t, h, w, channels], or a list of frames that may differ in size."""
    if isinstance(stored, (list, tuple)):
        frames: Any = [_with_last_channels(_as_array(frame, where)[None], where)[0] for frame in stored]
    else:
        frames = _with_last_channels(_as_array(stored, where), where)
    if not len(frames):
        raise BadTrack(f"{where} has no frame with a person in it.", "blank")
    check_length(len(frames), where)
    return frames


def check_length(frames: int, where: str) -> None:
    if frames > MAX_FRAMES:
        raise GoudaError(f"{where} has over {MAX_FRAMES:,} frames, which is the limit. Split it.")


def _as_array(stored: Any, where: str) -> np.ndarray:
    try:
        return np.asarray(stored.detach().cpu() if hasattr(stored, "detach") else stored)
    except (ValueError, TypeError) as error:
        raise GoudaError(f"{where} does not hold an array of numbers: {error}.") from error


def _with_last_channels(frames: np.ndarray, where: str) -> np.ndarray:
    shape = list(frames.shape)
    if frames.ndim == 4 and shape[1] <= 4:
        frames = np.moveaxis(frames, 1, -1)
    if frames.ndim == 4 and frames.shape[3] == 1:
        frames = frames[..., 0]
    pictures = frames.ndim == 3 or (frames.ndim == 4 and frames.shape[3] <= 4)
    if shape[:1] != [0] and (not pictures or min(frames.shape[1:3]) < MIN_SIDE or frames.dtype.kind not in "buif"):
        raise GoudaError(f"{where} holds {frames.dtype} {shape}, not masks [frames, height, width].")
    return frames


def _is_finished(frames: np.ndarray, height: int) -> bool:
    """Whether these are OpenGait's own frames. It spares the usual data set everything below."""
    if frames.dtype != np.uint8 or frames.ndim != 3 or frames.shape[1] != height:
        return False

    def is_clean(sample: np.ndarray) -> bool:
        black_side = 2 * np.count_nonzero(sample[:, :, 0]) < sample[:, :, 0].size
        return bool(black_side and sample.max() == 255 and is_aligned(sample))

    return any(is_clean(frames.take(spread(len(frames), count), axis=0)) for count in (SAMPLE // 2, SAMPLE))


def _labels(foreground: Foreground, where: str) -> Foreground:
    if foreground.channel is None:
        raise GoudaError(f"{where} holds colours, and a parsing model needs labels. Save one number for each pixel.")
    return Foreground(channel=foreground.channel, threshold=0)


def _aligned(
    frames: Iterable[np.ndarray], foreground: Foreground, size: int, parsing: bool
) -> tuple[list[np.ndarray], int]:
    """The frames that show a body, and how many of them showed a second one."""
    aligned, crowded = [], 0
    for frame in frames:
        contrast = foreground.contrast(frame)
        if body := find_body(contrast > foreground.threshold):
            box = foreground.mask(contrast[body.rows, body.columns])
            box = box if body.pixels is None else box * body.pixels
            aligned.append(align_body(box, body.columns.start, frame.shape[1], size, nearest=parsing))
            crowded += body.has_rival
    return aligned, crowded
