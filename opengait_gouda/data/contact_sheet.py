"""A picture of what the model will see."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import GoudaError
from .masks import HEIGHT, WIDTH, spread
from .sequences import Sequences

ROWS = 24
FRAMES = 12
CAPTION_PIXELS = 330
CAPTION_LETTERS = 50  # What fits a line of that width.
CAPTION_LINES = 4
GAP = 4
DPI = 100


def contact_sheet(
    sequences: Sequences, indices: Iterable[int] | None = None, captions: Mapping[int, str] | None = None
) -> bytes:
    """A PNG with a row of frames for each of `indices`, by default spread over the data, beside its name."""
    from matplotlib.figure import Figure  # It takes a while to import.

    chosen = spread(len(sequences), ROWS) if indices is None else list(indices)
    pitch = HEIGHT + GAP
    width, height = FRAMES * WIDTH + CAPTION_PIXELS, max(1, len(chosen)) * pitch
    figure = Figure((width / DPI, height / DPI), DPI, facecolor="white")
    for row, index in enumerate(chosen):
        bottom = height - (row + 1) * pitch + GAP // 2
        strip, remark = _strip(sequences, index)
        figure.figimage(strip, 0, bottom, cmap="gray", vmin=0, vmax=max(1, strip.max()))
        lines = _wrapped(sequences.names[index])[:2] + _wrapped((captions or {}).get(index, remark))
        position = (FRAMES * WIDTH + 2 * GAP) / width, (bottom + HEIGHT / 2) / height
        figure.text(*position, "\n".join(lines[:CAPTION_LINES]), fontsize=8, va="center", parse_math=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, CAPTION_LETTERS, max_lines=CAPTION_LINES - 1)


def _strip(sequences: Sequences, index: int) -> tuple[np.ndarray, str]:
    """Frames side by side, and what to say about them."""
    strip = np.zeros((HEIGHT, FRAMES * WIDTH), np.uint8)
    try:
        sequence: Any = sequences[index]
    except GoudaError as fault:
        return strip, str(fault)
    frames = getattr(sequence, "silhouettes", sequence)
    if frames is None or frames.ndim != 3 or frames.dtype != np.uint8:
        return strip, f"{len(sequence)} frames, without silhouettes"
    rows, columns = spread(frames.shape[1], HEIGHT), spread(frames.shape[2], WIDTH)
    for place, at in enumerate(spread(len(frames), FRAMES)):
        strip[: len(rows), place * WIDTH : place * WIDTH + len(columns)] = frames[at][np.ix_(rows, columns)]
    return strip, f"{len(frames)} frames"
