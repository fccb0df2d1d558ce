"""Finding the body in a mask, among specks, overlays and passers-by."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

MIN_PIXELS = 40  # OpenGait drops frames with less foreground than this.
MIN_HEIGHT = 8
MAX_WIDTH = 4  # Times the height. Not even the top of a head that enters the picture is flatter.
SPECK = 0.01  # Of the foreground. A foot that the segmentation cut off is 2% to 5%.
# A walker's height is about twice the root of the area, so these are a sixth and a tenth of the height.
REACH_DOWN, REACH_ACROSS = 0.35, 0.2
MIN_FILL = 0.2  # A walker in full stride fills a third of the box.
RIVAL = 0.5  # Something else with this share of the body's height, and its square of the area, is a second person.


class Body(NamedTuple):
    rows: slice
    columns: slice
    pixels: np.ndarray | None = None  # Which pixels of that box are the body's; None if all of the foreground is.
    has_rival: bool = False


def find_body(solid: np.ndarray) -> Body | None:
    """The largest group of neighbouring pieces in a bool mask, unless the frame is empty."""
    first, last = _extent(solid.tobytes())
    if not last:
        return None
    top, bottom = first // solid.shape[1], -(-last // solid.shape[1])
    columns = np.logical_or.reduce(solid[top:bottom], axis=0).tobytes()
    left, right = _extent(columns)
    box = solid[top:bottom, left:right]
    rows = np.logical_or.reduce(box, axis=1).tobytes()
    area = int(np.count_nonzero(box))
    if area < MIN_PIXELS or len(box) < MIN_HEIGHT:
        return None
    # Most frames are plainly one piece, and labelling them would take longer than all the rest.
    compact = area > MIN_FILL * box.size and box.shape[1] < MAX_WIDTH * len(box)
    if compact and b"\0" not in columns[left:right] and _hangs_together(box, rows, area):
        return Body(slice(top, bottom), slice(left, right))
    return _largest_group(box, top, left)


def _extent(flags: bytes) -> tuple[int, int]:
    """From the first flag that is set to past the last. Bytes are searched faster than arrays."""
    return flags.find(1), flags.rfind(1) + 1


def _hangs_together(box: np.ndarray, rows: bytes, area: int) -> bool:
    """Whether no wide gap crosses the box, and no mere speck lies at its top or bottom."""
    if b"\0" not in rows:
        return True
    ends = box[: rows.find(0)], box[rows.rfind(0) :]
    wide_gap = bytes(math.ceil(REACH_DOWN * math.sqrt(area)))
    return wide_gap not in rows and all(np.count_nonzero(end) >= SPECK * area for end in ends)


def _largest_group(box: np.ndarray, top: int, left: int) -> Body | None:
    from scipy import ndimage  # It takes a while to import, and aligned frames do not need it.

    labels, _ = ndimage.label(box, np.ones((3, 3)))
    areas = np.bincount(labels[box])[1:]
    is_speck = areas < SPECK * areas.max()
    pieces = [
        _Group(rows, columns, area, (label,))
        for label, ((rows, columns), area) in enumerate(zip(ndimage.find_objects(labels), areas.tolist()), 1)
        if not is_speck[label - 1]
    ]
    # An outline round the picture or a line across it has a large box with little in it.
    pieces = [piece for piece in pieces if piece.area > MIN_FILL / 4 * piece.height * piece.width]
    groups = [group for group in _merged(pieces) if group.height >= max(MIN_HEIGHT, group.width / MAX_WIDTH)]
    # Someone upright outweighs a wide patch of the same area, such as a car or a caption.
    body = max(groups, key=lambda group: group.area * min(1, group.height / group.width), default=None)
    if body is None or body.area < MIN_PIXELS:
        return None
    others = [group for group in groups if group is not body]
    has_rival = any(
        group.height > max(RIVAL * body.height, group.width) and group.area > RIVAL**2 * body.area for group in others
    )
    kept = is_speck.copy()  # Specks inside the body's box are crumbs of it.
    kept[np.array(body.labels) - 1] = True
    rows = slice(top + body.rows.start, top + body.rows.stop)
    columns = slice(left + body.columns.start, left + body.columns.stop)
    pixels = None if kept.all() else np.append(True, kept)[labels[body.rows, body.columns]]
    return Body(rows, columns, pixels, has_rival)


class _Group(NamedTuple):
    rows: slice
    columns: slice
    area: int
    labels: tuple[int, ...]

    @property
    def height(self) -> int:
        return self.rows.stop - self.rows.start

    @property
    def width(self) -> int:
        return self.columns.stop - self.columns.start


def _merged(pieces: list[_Group]) -> list[_Group]:
    """Each group grows from its largest piece, by whatever lies within reach."""
    root_area = math.sqrt(sum(piece.area for piece in pieces))
    waiting = sorted(pieces, key=lambda piece: piece.area)
    groups = []
    while waiting:
        group = waiting.pop()
        while near := [piece for piece in waiting if _within_reach(group, piece, root_area)]:
            waiting = [piece for piece in waiting if piece not in near]
            for piece in near:
                rows, columns = _union(group.rows, piece.rows), _union(group.columns, piece.columns)
                group = _Group(rows, columns, group.area + piece.area, group.labels + piece.labels)
        groups.append(group)
    return groups


def _within_reach(group: _Group, piece: _Group, root_area: float) -> bool:
    down, across = _gap(group.rows, piece.rows), _gap(group.columns, piece.columns)
    return down < REACH_DOWN * root_area and across < REACH_ACROSS * root_area


def _gap(first: slice, second: slice) -> int:
    return max(first.start - second.stop, second.start - first.stop)


def _union(first: slice, second: slice) -> slice:
    return slice(min(first.start, second.start), max(first.stop, second.stop))
