"""Inputs other than silhouettes alone: parsing maps, skeleton maps, poses, point clouds, or several at once."""

from __future__ import annotations

import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compute.ranks import ProcessGroup
from ..data.index import ARRAYS, Entry
from ..data.masks import MAX_FRAMES, MIN_SIDE, spread
from ..data.readers import files_in_use, read_stored
from ..data.sequences import Sequences
from ..errors import GoudaError
from ..views.estimate import Estimate
from ..views.sources import ViewSource

_JOINTS = (17, 18)  # COCO's and OpenPose's.


@dataclass(frozen=True)
class Sample:
    """A sequence, or a clip of it: one array [t, ...] for each input, as the files hold it."""

    arrays: tuple[np.ndarray, ...]
    parsing: bool = False  # Its masks hold the labels of body parts.

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, frames: slice | np.ndarray) -> Sample:
        return replace(self, arrays=tuple(array[frames] for array in self.arrays))

    @property
    def checksum(self) -> int:
        checksum = 0
        for array in self.arrays:
            checksum = zlib.crc32(array.tobytes(), checksum)
        return checksum

    @property
    def silhouettes(self) -> np.ndarray | None:
        if self._masks_at is None:
            return None
        masks = self.arrays[self._masks_at]
        return (masks > 0) * np.uint8(255) if self.parsing else masks

    @property
    def has_poses(self) -> bool:
        return any(array.ndim == 3 and array.shape[1] in _JOINTS and array.shape[2] <= 3 for array in self.arrays)

    @property
    def paintable(self) -> bool:
        """A painted coat would have no part's label."""
        return self._masks_at is not None and not self.parsing

    def with_silhouettes(self, painted: np.ndarray) -> Sample:
        arrays = (painted if at == self._masks_at else array for at, array in enumerate(self.arrays))
        return replace(self, arrays=tuple(arrays))

    @property
    def _masks_at(self) -> int | None:
        return next((at for at, array in enumerate(self.arrays) if _are_masks(array)), None)


class Samples(Sequences):
    """Reads every file that `data_in_use` picks, unchanged, as OpenGait does."""

    # OpenGait's points_in_use: which input is a point cloud, and how many of its points a frame keeps.
    points_in_use: dict[str, Any]

    def __init__(self, found: Sequences, points_in_use: dict[str, Any]) -> None:
        vars(self).update(vars(found), points_in_use=points_in_use)

    def __getitem__(self, index: int) -> Any:
        item = self.items[index]
        if not isinstance(item, Entry):
            return self._sample(item if isinstance(item, tuple) else (item,), f"Sequence {self.names[index]}")
        if not item.files[0].lower().endswith(ARRAYS) or item.per_frame:  # Images or a video, which must be masks.
            return Sample((self.stored(index),), self.parsing)
        return self._sample([read_stored(path) for path in files_in_use(item, self.data_in_use)], item.folder)

    def _sample(self, inputs: Any, where: str) -> Sample:
        arrays = []
        for at, frames in enumerate(inputs):
            try:
                if at == self.points_in_use.get("pointcloud_index") and self.points_in_use.get("points_num"):
                    frames = [_some_points(cloud, self.points_in_use["points_num"]) for cloud in frames]
                arrays.append(np.asarray(frames))
            except (ValueError, TypeError) as error:
                raise GoudaError(f"{where}: input {at + 1} is not frames of one size ({error}).") from error
        if not arrays or any(array.ndim == 0 or array.dtype.kind not in "buif" for array in arrays):
            raise GoudaError(f"{where}: data_in_use must pick files that each hold numbers for every frame.")
        lengths = [len(array) for array in arrays]
        if len(set(lengths)) > 1 or not 0 < lengths[0] <= MAX_FRAMES:
            raise GoudaError(f"{where} has inputs of {lengths} frames. They must be equal, from 1 to {MAX_FRAMES:,}.")
        if not all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f"):
            raise GoudaError(f"{where} holds numbers that are not finite. Make it again, or remove it.")
        return Sample(tuple(arrays), self.parsing)


def first_readable(sequences: Sequences) -> Any:
    """One of a few sequences spread over the data, or None if all of those are broken."""
    for index in spread(len(sequences)):
        with suppress(GoudaError):
            return sequences[index]
    return None


def _some_points(cloud: np.ndarray, count: int) -> np.ndarray:
    """Drawn with replacement, as in OpenGait, but the same ones each time, so that a run can be repeated."""
    return np.asarray(cloud)[np.random.default_rng(0).integers(len(cloud), size=count)]


class ViewsFromMasksBeside(ViewSource):
    """For a model of skeleton maps or points, whose folders usually hold the silhouettes too."""

    def views(self, sequences: Sequences, group: ProcessGroup, skip: Collection[int] = ()) -> list[Estimate]:
        item = sequences.items[next(at for at in range(len(sequences)) if at not in skip)]
        if not any(_are_masks(read_stored(path)) for path in files_in_use(item, None)):
            raise GoudaError(
                f"The model takes no silhouettes, and {item.folder} holds none to estimate views from. "
                'Set gouda.views to "folders", "keypoints" or a table.'
            )
        return super().views(Sequences(sequences.items, sequences.names, cache=False), group, skip)


def _are_masks(stored: Any) -> bool:
    is_bytes = isinstance(stored, np.ndarray) and stored.dtype == np.uint8
    return is_bytes and stored.ndim == 3 and min(stored.shape[1:]) >= MIN_SIDE
