"""Finding the sequences under a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import GoudaError, some

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm")
MAX_SEQUENCES = 5_000_000
MAX_DEPTH = 8


@dataclass(frozen=True)
class Entry:
    """One sequence on disk: its pickles, or its mask images in frame order."""

    name: str  # Relative to the root, with forward slashes: "001/nm-01/090".
    folder: str
    files: tuple[str, ...]

    @property
    def subject(self) -> str:
        return self.name.partition("/")[0]

    @property
    def pickled(self) -> bool:
        return self.files[0].lower().endswith(".pkl")


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key under which 2.png comes before 10.png."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))], name


def listing(folder: str | Path) -> tuple[list[str], list[str]]:
    """Subfolders and files in natural order, without what operating systems leave behind."""
    try:
        with os.scandir(folder) as found:
            kinds = {e.name: e.is_dir() for e in found if not e.name.startswith((".", "__MACOSX", "@eaDir"))}
    except OSError as error:
        raise GoudaError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    names = sorted(kinds, key=natural)
    return [name for name in names if kinds[name]], [name for name in names if not kinds[name]]


def scan(root: Path, subjects: Sequence[str] | None = None) -> list[Entry]:
    """Every sequence under `root`, or under the given subjects in their order.

    A sequence is an innermost folder of pickles or images, at any depth, or a pickle directly in `root`.
    """
    folders, files = listing(root)
    loose = {Path(file).stem: file for file in _ending(files, (".pkl",))}
    on_disk = set(folders)
    entries: list[Entry] = []
    missing = []
    for subject in subjects if subjects is not None else (folders or loose):
        before = len(entries)
        if subject in on_disk:
            entries += _sequences(os.path.join(root, subject), subject)
        elif subject in loose:
            entries.append(Entry(subject, str(root), (loose[subject],)))
        if len(entries) == before and subjects is not None:
            missing.append(subject)
        if len(entries) > MAX_SEQUENCES:
            raise GoudaError(f"{root} holds over {MAX_SEQUENCES:,} sequences, which is the limit.")
    if missing:
        raise GoudaError(
            f"The partition names subjects that have no sequences in {root}: {some(missing, 50)}. "
            "Restore them, or take them out of the partition."
        )
    if not entries and subjects is None:
        raise GoudaError(f"{root} holds no sequences: no folder below it has .pkl files or mask images.")
    return entries


def subjects_of(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(entry.subject for entry in entries))


def _sequences(folder: str, name: str) -> Iterator[Entry]:
    if name.count("/") >= MAX_DEPTH:
        raise GoudaError(f"{folder} lies over {MAX_DEPTH} folders deep. Does a link point back to its parent?")
    folders, files = listing(folder)
    inner = [entry for sub in folders for entry in _sequences(os.path.join(folder, sub), f"{name}/{sub}")]
    # Pickles are in plain order, which is the one that OpenGait's data_in_use counts in.
    own = sorted(_ending(files, (".pkl",))) or _ending(files, IMAGES)
    yield from inner or ([Entry(name, folder, tuple(own))] if own else [])


def _ending(files: Collection[str], suffixes: tuple[str, ...]) -> list[str]:
    return [file for file in files if file.lower().endswith(suffixes)]
