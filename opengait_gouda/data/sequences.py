"""Reading sequences as uint8 silhouettes, whatever form they were stored in."""

from __future__ import annotations

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..compute.ranks import ProcessGroup
from ..errors import GoudaError, refuse, some
from ..files import MB
from ..progress import track
from .index import Entry
from .masks import HEIGHT, WIDTH, align, to_width
from .pickles import read_pickle
from .prefetch import prefetch

CACHE_BYTES = 2048 * MB
MAX_FRAMES = 100_000


class Sequences:
    """Named sequences, each read on demand as uint8 [t, height, width].

    An item is an `Entry` on disk or an array in memory. With no `width`, it is that of OpenGait's cut square.
    """

    def __init__(
        self,
        items: Sequence[Any],
        names: Sequence[str] | None = None,
        height: int = HEIGHT,
        width: int | None = None,
        data_in_use: Sequence[int] | None = None,
        cache: bool = True,
    ) -> None:
        self.items = items
        self.names = names or [item.name if isinstance(item, Entry) else str(at) for at, item in enumerate(items)]
        self.height, self.width = height, width or height - height // HEIGHT * (HEIGHT - WIDTH)
        self.data_in_use = data_in_use
        self._cache: dict[int, np.ndarray] = {}
        self._room = CACHE_BYTES if cache else 0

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
        item = self.items[index]
        if not isinstance(item, Entry):
            return _silhouettes(item, f"Sequence {self.names[index]}", self.height)
        if not item.pickled:
            return _read_masks(item, self.height)
        path = Path(item.folder, pickle_in_use(item, self.data_in_use))
        return _silhouettes(read_pickle(path), str(path), self.height)


@dataclass(frozen=True)
class Survey:
    lengths: np.ndarray
    checksums: np.ndarray


def survey(sequences: Sequences, group: ProcessGroup, workers: int = 1) -> Survey:
    """Read every sequence once, and name all of the broken ones together."""
    found = torch.zeros(len(sequences), 2, dtype=torch.int64)
    faults: list[str] = []

    def read(index: int) -> None:
        try:
            frames = sequences[index]
            found.numpy()[index] = len(frames), zlib.crc32(frames.data)
        except GoudaError as fault:
            faults.append(str(fault))

    mine = group.share(range(len(sequences)))
    for _ in track(prefetch(read, mine, workers), "Reading sequences", len(mine)):
        pass
    refuse(sorted(fault for theirs in group.collect(faults) for fault in theirs))
    return Survey(*group.sum(found).numpy().T)


def pickle_in_use(entry: Entry, data_in_use: Sequence[int] | None) -> str:
    """The one pickle of a folder that OpenGait's `data_in_use`, a mask or a list of positions, picks."""
    chosen = list(entry.files)
    if data_in_use is not None and all(isinstance(flag, bool) for flag in data_in_use):
        if len(data_in_use) >= len(chosen):
            chosen = [file for file, used in zip(chosen, data_in_use) if used]
    elif data_in_use is not None:
        chosen = [chosen[at] for at in data_in_use if -len(chosen) <= at < len(chosen)]
    if len(chosen) != 1:
        example = [at == len(entry.files) - 1 for at in range(len(entry.files))]
        raise GoudaError(
            f"{entry.folder} holds {some(entry.files)}, and data_in_use is {data_in_use or 'not set'}. "
            f"Make it pick the silhouettes alone, with one flag for each pickle: {str(example).lower()}."
        )
    return chosen[0]


def _read_masks(entry: Entry, height: int) -> np.ndarray:
    if len(entry.files) > MAX_FRAMES:
        raise GoudaError(f"{entry.folder} has {len(entry.files):,} frames; the limit is {MAX_FRAMES:,}.")
    frames = align((_read_mask(os.path.join(entry.folder, file)) for file in entry.files), height)
    return _silhouettes(frames, entry.folder, height)


def _read_mask(path: str) -> np.ndarray:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF", "PPM")) as image:
            mask, lossy = np.asarray(image if image.mode == "L" else image.convert("L")), image.format == "JPEG"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise GoudaError(f"{path} is not a readable image: {error}. Make it again, or remove it.") from error
    if lossy:  # Compression leaves faint pixels around the body, which would count toward its height.
        return (mask > 127) * np.uint8(255)
    brightest = mask.max()
    return mask if brightest in (0, 255) else (mask * (255 / brightest)).round().astype(np.uint8)


def _silhouettes(stored: Any, where: str, height: int) -> np.ndarray:
    try:
        frames = np.asarray(stored)
    except ValueError as error:
        raise GoudaError(f"{where} holds frames of different sizes. Store them as mask images instead.") from error
    if frames.ndim == 4 and 1 in (frames.shape[1], frames.shape[3]):
        frames = frames.squeeze(1 if frames.shape[1] == 1 else 3)
    if frames.size == 0:
        raise GoudaError(f"{where} has no frame with a person in it. Remove it.")
    if frames.ndim != 3 or min(frames.shape[1:]) < 16 or frames.dtype.kind not in "buif":
        raise GoudaError(
            f"{where} holds {frames.dtype} {list(frames.shape)}, not silhouettes [frames, height, width]. "
            "Poses belong under a root of their own."
        )
    if len(frames) > MAX_FRAMES:
        raise GoudaError(f"{where} has {len(frames):,} frames; the limit is {MAX_FRAMES:,}.")
    brightest = frames.max()
    if not 0 < brightest < 256 or (frames.dtype != np.uint8 and frames.min() < 0):
        raise GoudaError(f"{where} runs from {frames.min()} to {brightest}; a mask runs from 0 to 1 or to 255.")
    if brightest <= 1 or frames.dtype != np.uint8:
        frames = np.rint(frames * np.float32(255 if brightest <= 1 else 1)).astype(np.uint8)
    if frames.shape[1] != height:
        return _silhouettes(align(frames, height), where, height)
    if frames[:, :: height - 1, :: frames.shape[2] - 1].min() > 127:
        raise GoudaError(f"{where} has a bright background in every frame. Masks must be white on black.")
    return frames
