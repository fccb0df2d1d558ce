"""Finding the sequences under a folder."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..errors import GoudaError
from .names import natural, plain_name, readable, series

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".pbm", ".ppm", ".webp")
ARRAYS = (".pkl", ".npy", ".npz")
VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv", ".gif")
MAX_SEQUENCES = 5_000_000
MAX_DEPTH = 8
MIN_SERIES = 4  # Fewer numbered images than this do not show how a folder's frames are named.

_LITTER = (".", "__MACOSX", "@eaDir")
_PREVIEW = re.compile(r"_*(previews?|thumb(nail)?s?|overlays?|vis|debug|gei)", re.IGNORECASE)
_RUN_RECORD = "run.json"
# The folders of a data set name their frames alike, so most keys are computed once.
_natural = lru_cache(maxsize=4096)(natural)
_series = lru_cache(maxsize=4096)(series)


@dataclass(frozen=True)
class Entry:
    """One sequence on disk: a file for each frame in order, a video, or the arrays to choose from."""

    name: str  # Relative to the root, with forward slashes: "001/nm-01/090".
    folder: str
    files: tuple[str, ...]
    per_frame: bool = False

    @property
    def pickled(self) -> bool:
        return self.files[0].lower().endswith(".pkl")


def listing(folder: str | Path) -> tuple[list[str], list[str]]:
    """Subfolders and files in natural order, without what operating systems leave behind."""
    try:
        with os.scandir(folder) as found:
            is_folder = {entry.name: entry.is_dir() for entry in found if not entry.name.startswith(_LITTER)}
    except OSError as error:
        raise GoudaError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    names = sorted(is_folder, key=_natural)
    return [name for name in names if is_folder[name]], [name for name in names if not is_folder[name]]


def scan(root: Path, tops: Sequence[str] | None = None, by_position: bool = False) -> list[Entry]:
    """Every sequence under `root`, or under those of the top-level names `tops` that exist, in their order.

    `root` may be one walk's folder or file. With `by_position`, the pickles of a folder always belong to
    one sequence, as OpenGait's data_in_use expects.
    """
    if root.is_file() and _ending([root.name], ARRAYS + VIDEOS):
        return [Entry(readable(root.stem), str(root.parent), (root.name,))]
    folders, files = listing(root)
    wanted = None if tops is None else {plain_name(top): place for place, top in enumerate(tops)}
    entries: list[Entry] = []
    for folder in folders:
        if wanted is None or plain_name(folder) in wanted:
            entries += _sequences(os.path.join(root, folder), readable(folder), by_position)
        if len(entries) > MAX_SEQUENCES:
            raise GoudaError(f"{root} holds over {MAX_SEQUENCES:,} sequences, which is the limit.")

    loose = _one_each(str(root), "", _ending(files, ARRAYS) or _ending(files, VIDEOS))
    if wanted is not None:
        entries += [entry for entry in loose if _top(entry) in wanted]
        return sorted(entries, key=lambda entry: wanted[_top(entry)])
    if frames := _frames(str(root), files, entries):
        walk = Entry(readable(root.resolve().name), str(root), frames, per_frame=True)
        return [walk, *_without_previews(entries, walk)]
    if not entries and not loose:
        raise GoudaError(
            f"{root} holds no sequences: no folder below it has mask images, mask videos, or .pkl, .npy or .npz files."
        )
    return entries + loose


def next_choice(entry: Entry) -> Entry | None:
    """The sequence that its folder holds in files of another kind, for when these are poses or boxes."""
    folder_name = readable(os.path.basename(entry.folder))
    if entry.name.rpartition("/")[2] != folder_name:  # It shares its folder with other sequences.
        return None
    tried = (".pkl",) if entry.pickled else ARRAYS
    files = [file for file in listing(entry.folder)[1] if not file.lower().endswith(tried)]
    others = list(_own_sequences(entry.folder, entry.name, files, [], by_position=False))
    return others[0] if len(others) == 1 and others[0].files != entry.files else None


def _top(entry: Entry) -> str:
    return plain_name(entry.name.partition("/")[0])


def _sequences(folder: str, name: str, by_position: bool) -> list[Entry]:
    if name.count("/") >= MAX_DEPTH:
        raise GoudaError(f"{folder} lies over {MAX_DEPTH} folders deep. Does a link point back to its parent?")
    folders, files = listing(folder)
    if _RUN_RECORD in files and not _ending(files, (".pkl",)) and not _frames(folder, files, [], MIN_SERIES):
        return []
    inner = [
        entry
        for sub in folders
        for entry in _sequences(os.path.join(folder, sub), f"{name}/{readable(sub)}", by_position)
    ]
    own = list(_own_sequences(folder, name, files, inner, by_position))
    return own + _without_previews(inner, own[0]) if own else inner


def _own_sequences(folder: str, name: str, files: list[str], inner: list[Entry], by_position: bool) -> Iterator[Entry]:
    """The sequences whose files lie directly in this folder. Pickles come first, as in OpenGait."""
    pickles = _ending(files, (".pkl",))
    if not pickles and (frames := _frames(folder, files, inner)):
        yield Entry(name, folder, frames, per_frame=True)
    elif whole := pickles or _ending(files, ARRAYS) or _ending(files, VIDEOS):
        numbered = len({_series(file) for file in whole}) == 1
        several_walks = len(whole) > 1 and not by_position and (numbered or (not pickles and _alike(folder, whole)))
        if several_walks or any(not _is_preview(entry) for entry in inner):
            yield from _one_each(folder, f"{name}/", whole)
        else:
            yield Entry(name, folder, tuple(sorted(whole)))  # Plain order is the one that data_in_use counts in.


def _one_each(folder: str, prefix: str, files: list[str]) -> list[Entry]:
    return [Entry(prefix + readable(os.path.splitext(file)[0]), folder, (file,)) for file in files]


def _frames(folder: str, files: list[str], inner: list[Entry], fewest: int = 1) -> tuple[str, ...]:
    """The files that are one frame each: the folder's numbered series, without an energy image or a cover."""
    arrays = _ending(files, (".npy",))
    flat_arrays = arrays if len(arrays) >= MIN_SERIES and _is_picture(_shape(folder, arrays[0])) else []
    candidates = flat_arrays or _ending(files, IMAGES)
    by_series = defaultdict(list)
    for file in candidates:
        by_series[_series(file)].append(file)
    # Masks that lie beside their photographs are the series that says so, or else the lossless one.
    longest = max(map(len, by_series.values()), default=0)
    rivals = [frames for frames in by_series.values() if len(frames) > longest / 2]
    numbered = longest >= MIN_SERIES and 2 * sum(map(len, rivals)) > len(candidates)  # Hashes form no series.
    frames = max(rivals, key=_mask_likeness) if numbered else candidates
    # A few pictures beside other sequences are summaries of those.
    others = sum(not _is_preview(entry) for entry in inner) + len(_ending(files, ARRAYS + VIDEOS)) - len(flat_arrays)
    if len(frames) < fewest or (others and (not numbered or len(frames) <= others)):
        return ()
    return tuple(frames)


def _mask_likeness(frames: list[str]) -> tuple[bool, bool, int]:
    first = frames[0].lower()
    return bool(re.search("mask|sil|seg", first)), not first.endswith((".jpg", ".jpeg")), len(frames)


def _is_preview(entry: Entry) -> bool:
    named = _PREVIEW.fullmatch(entry.name.rpartition("/")[2])
    return bool(named) or (entry.per_frame and len(entry.files) < MIN_SERIES)


def _without_previews(inner: list[Entry], own: Entry) -> list[Entry]:
    """A walk's own subfolders may hold pictures of it, which are not further walks."""
    return [entry for entry in inner if not (_is_preview(entry) and os.path.dirname(entry.folder) == own.folder)]


def _shape(folder: str, file: str) -> tuple[int, ...]:
    """Of a .npy file, from its header alone; () for any other file."""
    try:
        return np.lib.format.open_memmap(os.path.join(folder, file), mode="r").shape
    except (OSError, ValueError):
        return ()


def _is_picture(shape: tuple[int, ...]) -> bool:
    return len([size for size in shape if size > 1]) == 2


def _alike(folder: str, files: list[str]) -> bool:
    """Whether files hold one kind of thing, and so are several walks and not the masks and poses of one."""
    return len({_shape(folder, file)[1:] for file in files}) == 1


def _ending(files: Sequence[str], suffixes: tuple[str, ...]) -> list[str]:
    return [file for file in files if file.lower().endswith(suffixes)]
