"""Named sequences of silhouettes, whatever form they were stored in."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import GoudaError, some
from ..files import MB
from .index import Entry, scan
from .layout import Layout, Roles, describe, roles
from .masks import HEIGHT, WIDTH, Silhouettes, spread, to_silhouettes, to_width
from .names import plain_name
from .readers import read_silhouettes
from .store import FrameStore

CACHE_BYTES = 2048 * MB
Self = TypeVar("Self", bound="Sequences")


class Origin(NamedTuple):
    """What reading showed that the silhouettes no longer do. The fields are those of `Silhouettes`."""

    aligned_size: tuple[int, int] | None = None
    crowded: float = 0.0


class Sequences:
    """Each is read on demand as uint8 [t, height, width].

    An item is an `Entry` on disk or an array in memory. With no `width`, it is that of OpenGait's cut square.
    With `parsing`, the frames hold part labels. `cache` keeps the first 2 GB in memory.
    """

    def __init__(
        self,
        items: Sequence[Any],
        names: Sequence[str] | None = None,
        height: int = HEIGHT,
        width: int | None = None,
        data_in_use: Sequence[int] | None = None,
        cache: bool = True,
        *,
        layout: Layout | str | None = None,
        parsing: bool = False,
    ) -> None:
        self.items = items
        self.names = names or [item.name if isinstance(item, Entry) else str(at) for at, item in enumerate(items)]
        self.height = height
        self.width = width or height - height // HEIGHT * (HEIGHT - WIDTH)
        self.data_in_use = data_in_use
        self.parsing = parsing
        self.missing: list[str] = []  # Subjects that were asked for and are not on disk.
        self._layout = layout
        self._cache_bytes = CACHE_BYTES if cache else 0
        self._forget()

    def _forget(self) -> None:
        self.origins: dict[int, Origin] = {}
        self.store = FrameStore()
        self._cache: dict[int, np.ndarray] = {}
        self._room = self._cache_bytes

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> np.ndarray:
        if (frames := self._cache.get(index)) is None:
            frames = np.ascontiguousarray(to_width(self.stored(index), self.width))
            if self._room > 0:
                self._cache[index] = frames
                self._room -= frames.nbytes
        return frames

    def stored(self, index: int) -> np.ndarray:
        """The sequence at its own width."""
        if (frames := self.store.get(index)) is not None:
            return frames
        found = self._read(index)
        self.origins[index] = Origin(found.aligned_size, found.crowded)
        item = self.items[index]
        decoded = isinstance(item, Entry) and not item.pickled
        if decoded or found.aligned_size != found.frames.shape[1:]:
            self.store.put(index, found.frames)
        return found.frames

    def _read(self, index: int) -> Silhouettes:
        item = self.items[index]
        if isinstance(item, Entry):
            return read_silhouettes(item, self.height, self.data_in_use, self.parsing)
        return to_silhouettes(item, f"Sequence {self.names[index]}", self.height, self.parsing)

    def stored_size(self) -> tuple[int, int] | None:
        """The height and width of the frames as stored, if they come aligned."""
        for index in spread(len(self)):
            with suppress(GoudaError):
                return self._read(index).aligned_size
        return None

    @cached_property
    def roles(self) -> Roles:
        return roles(self.names, self._layout)

    @property
    def layout(self) -> Layout:
        return self.roles.layout

    @property
    def subjects(self) -> list[str]:
        """The person of each sequence, or the track itself where it is unlabelled."""
        return self.roles.subjects

    @property
    def labelled(self) -> list[bool]:
        return self.roles.labelled

    @property
    def cameras(self) -> list[str] | None:
        return self.roles.cameras

    @property
    def advice(self) -> str:
        """A sentence to add where subjects are too few, if the root may lie one level too high."""
        tops = {name.partition("/")[0] for name in self.names}
        if len(tops) > 1 or len(set(self.subjects)) > 1 or len(self) < 2 or not isinstance(self.items[0], Entry):
            return ""
        folder = Path(self.items[0].folder)
        lone = next((path for path in (folder, *folder.parents) if path.name in tops), tops.copy().pop())
        return f"All sequences lie in the one folder {lone}. If that is the data set, give it as the root."

    def describe(self) -> str:
        """What the folders were taken to mean, and how to correct it."""
        return "\n".join(filter(None, [describe(self.names, self.roles), self.advice]))

    def select(self: Self, indices: Iterable[int]) -> Self:
        """Some of the sequences, with the subjects and cameras that they have here."""
        chosen = list(indices)

        def picked(values: Sequence[Any]) -> list[Any]:
            return [values[index] for index in chosen]

        cameras = picked(self.cameras) if self.cameras else []
        subset = copy.copy(self)
        subset.items, subset.names = picked(self.items), picked(self.names)
        subset.roles = Roles(
            self.layout, picked(self.subjects), picked(self.labelled), cameras if any(cameras) else None
        )
        subset._forget()
        return subset


def open_sequences(
    root: str | Path,
    subjects: Sequence[str] | None = None,
    layout: Layout | str | None = None,
    *,
    height: int = HEIGHT,
    width: int | None = None,
    data_in_use: Sequence[int] | None = None,
    cache: bool = True,
    parsing: bool = False,
) -> Sequences:
    """The sequences under `root`, or those of some subjects in their order.

    A subject is a person, an unlabelled track or a top-level folder. Those that are not on disk are in `.missing`.
    """
    root = Path(root).expanduser()
    if isinstance(layout, str):
        layout = Layout.parse(layout)

    def opened(tops: Sequence[str] | None) -> Sequences:
        entries = scan(root, tops, by_position=data_in_use is not None)
        return Sequences(entries, None, height, width, data_in_use, cache, layout=layout, parsing=parsing)

    if subjects is None:
        return opened(None)
    places = {plain_name(subject): place for place, subject in enumerate(subjects)}
    # Subjects are nearly always top-level folders, and then the others need not be listed.
    near = opened(list(places))
    sequences = near if len(near) else opened(None)
    if len(near) and any("/" in subject for subject in places):
        sequences = opened(None)

    tops = [plain_name(name.partition("/")[0]) for name in sequences.names]
    owners = [subject if subject in places else top for subject, top in zip(sequences.subjects, tops)]
    chosen = sorted((at for at, owner in enumerate(owners) if owner in places), key=lambda at: places[owners[at]])
    if not chosen:
        raise GoudaError(
            f"None of the partition's subjects ({some(places, 3)}) is in {root}, which has "
            f"{some(dict.fromkeys(sequences.subjects), 3)}. The partition is another data set's: give this one's "
            f'own, which "gouda init" writes. {sequences.advice}'.strip()
        )
    found = sequences.select(chosen)
    present = set(owners)
    found.missing = [subject for subject in places if subject not in present]
    return found
