"""Where views come from: the registered sources, or a table."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..compute.devices import best_device
from ..compute.ranks import ProcessGroup
from ..data.datasets import known_as
from ..data.index import ARRAYS, VIDEOS
from ..data.names import plain_name
from ..data.sequences import Sequences, open_sequences
from ..errors import GoudaError, nearest, refuse, some
from ..progress import track
from ..registry import Registry
from .estimate import Estimate
from .folders import PATTERNS, from_folders
from .keypoints import from_keypoints
from .mhformer import MHFormer
from .pose3d import from_pose3d
from .poses import Reader, as_coco, find_poses
from .silhouettes import silhouette_estimator
from .table import read_table

_LOGGER = logging.getLogger("opengait_gouda")


class Estimator:
    """A source of views. A subclass defines `estimate`, and is registered in `SOURCES` under its name in YAML."""

    estimated = True  # Whether the views take time to find, so that a run keeps them in a table.
    needs_poses = False

    def __init__(self, source: ViewSource, sequences: Sequences, device: torch.device) -> None:
        self.source = source
        self.sequences = sequences
        self.device = device

    def estimate(self, index: int) -> Estimate:
        """The view of one sequence. Raise a GoudaError where its files cannot be read."""
        raise NotImplementedError

    def estimate_all(self, indices: Sequence[int], group: ProcessGroup) -> list[Estimate]:
        """The ranks share the work. What cannot be read is named and has no view, unless that is most of it."""
        mine = group.share(indices)
        own = {index: self._attempt(index) for index in track(mine, "Estimating views", len(mine))}
        outcomes = {index: outcome for theirs in group.collect(own) for index, outcome in theirs.items()}
        faults = [outcome for _, outcome in sorted(outcomes.items()) if isinstance(outcome, str)]
        if 2 * len(faults) > len(indices):
            refuse(faults)
        if faults and group.rank == 0:
            _LOGGER.warning("Sequences without a view, since they cannot be read: %d. %s", len(faults), some(faults))
        return [Estimate() if isinstance(outcomes[index], str) else outcomes[index] for index in indices]

    def _attempt(self, index: int) -> Estimate | str:
        try:
            return self.estimate(index)
        except GoudaError as fault:
            return str(fault)
        except ValueError as fault:
            return f"{self.sequences.names[index]}: {fault}."


SOURCES: Registry[type[Estimator]] = Registry("views", "source of views")


@dataclass(frozen=True)
class ViewSource:
    """One of `SOURCES` by name, or the path of a table, with what it needs to know."""

    name: str
    root: Path | None = None
    dataset: str | None = None
    poses: Path | None = None
    mhformer_checkpoint: str | None = None
    data_in_use: Sequence[int] | None = None  # Picks among a folder's pickles where several hold poses.

    def __post_init__(self) -> None:
        if self.name not in SOURCES and not Path(self.name).expanduser().is_file():
            guess = "" if Path(self.name).suffix else f' Did you mean "{nearest(self.name, SOURCES)}"?'
            raise GoudaError(f'gouda.views: "{self.name}" is neither a table nor one of {", ".join(SOURCES)}.{guess}')
        if self.needs_poses and not self.poses:
            raise GoudaError(f'gouda.views: {self.name} needs "poses", the root of the pose files.')
        if self.name == "mhformer" and not self.mhformer_checkpoint:
            raise GoudaError("mhformer needs mhformer_checkpoint: the path or URL of weights from MHFormer's authors.")

    @property
    def estimated(self) -> bool:
        return self.name in SOURCES and SOURCES[self.name].estimated

    @property
    def needs_poses(self) -> bool:
        return needs_poses(self.name)

    @cached_property
    def pose_readers(self) -> dict[str, Reader]:
        assert self.poses is not None
        return find_poses(self.poses, self.name == "pose3d", self.data_in_use)

    def views(self, sequences: Sequences, group: ProcessGroup, skip: Collection[int] = ()) -> list[Estimate]:
        """One estimate for each sequence. Those in `skip`, and those with no poses, have an unknown view."""
        names = sequences.names
        wanted = [index for index in range(len(names)) if index not in skip]
        if self.name in SOURCES:
            found = SOURCES[self.name](self, sequences, group.device).estimate_all(wanted, group)
            by_index = dict(zip(wanted, found))
            return [by_index.get(index, Estimate()) for index in range(len(names))]
        table = read_table(Path(self.name).expanduser(), names, self._exists, [names[index] for index in skip])
        return [Estimate() if index in skip else estimate for index, estimate in enumerate(table)]

    def _exists(self, name: str) -> bool:
        """Whether a table's row names a sequence on disk, though one that was not asked for."""
        if not name or self.root is None:
            return False
        endings = ("", *ARRAYS, *VIDEOS)
        return any((self.root / f"{name}{ending}").exists() for ending in endings) or name in self._names_on_disk

    @cached_property
    def _names_on_disk(self) -> set[str]:
        assert self.root is not None
        return set(map(plain_name, open_sequences(self.root).names))


@SOURCES.register("folders")
class Folders(Estimator):
    estimated = False

    def estimate_all(self, indices: Sequence[int], group: ProcessGroup) -> list[Estimate]:
        return from_folders([self.sequences.names[index] for index in indices], self.source.dataset)


@SOURCES.register("silhouettes")
class Silhouettes(Estimator):
    def __init__(self, source: ViewSource, sequences: Sequences, device: torch.device) -> None:
        super().__init__(source, sequences, device)
        self._from_frames = silhouette_estimator(device)

    def estimate(self, index: int) -> Estimate:
        sequence = self.sequences[index]
        frames = getattr(sequence, "silhouettes", sequence)
        if frames is None:
            raise ValueError('the model\'s input has no silhouettes. Set "views: keypoints", or give a table')
        return self._from_frames((frames > 0) * np.uint8(255) if self.sequences.parsing else frames)


@SOURCES.register("keypoints")
class Keypoints(Estimator):
    needs_poses = True

    def __init__(self, source: ViewSource, sequences: Sequences, device: torch.device) -> None:
        super().__init__(source, sequences, device)
        self._readers = {plain_name(name): read for name, read in source.pose_readers.items()}
        if not any(plain_name(name) in self._readers for name in sequences.names):
            raise GoudaError(
                f"No poses in {source.poses} match a sequence: it has {next(iter(self._readers))}, "
                f"not {sequences.names[0]}."
            )

    def estimate(self, index: int) -> Estimate:
        read = self._readers.get(plain_name(self.sequences.names[index]))
        return self.from_poses(read()) if read else Estimate()

    def from_poses(self, stored: np.ndarray) -> Estimate:
        return from_keypoints(as_coco(stored))


@SOURCES.register("pose3d")
class Pose3d(Keypoints):
    def from_poses(self, stored: np.ndarray) -> Estimate:
        return from_pose3d(stored)


@SOURCES.register("mhformer")
class Lifted(Keypoints):
    def __init__(self, source: ViewSource, sequences: Sequences, device: torch.device) -> None:
        super().__init__(source, sequences, device)
        self._network = MHFormer(source.mhformer_checkpoint or "", device)

    def from_poses(self, stored: np.ndarray) -> Estimate:
        return self._network.estimate(as_coco(stored))


def needs_poses(name: str) -> bool:
    return name in SOURCES and SOURCES[name].needs_poses


def default_source(dataset: str | None) -> str:
    return "folders" if known_as(dataset) in PATTERNS else "silhouettes"


def given_views(views: Any, names: Sequence[str]) -> list[Estimate]:
    """From angles or estimates: one for each sequence, or by name as `estimate_views` gives them."""
    if isinstance(views, Mapping):
        by_name = {plain_name(str(name)): view for name, view in views.items()}
        if missing := [name for name in names if plain_name(name) not in by_name]:
            raise GoudaError(f"The views lack the sequences {some(missing)}. Give each an angle, or NaN if unknown.")
        views = [by_name[plain_name(name)] for name in names]
    try:
        estimates = [view if isinstance(view, Estimate) else Estimate(float(view), 1.0) for view in views]
    except (TypeError, ValueError) as error:
        raise GoudaError(f"Views must be angles in degrees, or NaN where unknown: {error}.") from error
    if len(estimates) != len(names) or not estimates:
        raise GoudaError(f"There are {len(names)} sequences and {len(estimates)} views. Give one for each.")
    return estimates


def estimate_views(
    root: str | Path,
    source: str | Path | None = None,
    *,
    dataset: str | None = None,
    mhformer_checkpoint: str | None = None,
    data_in_use: Sequence[int] | None = None,
) -> dict[str, Estimate]:
    """The view, confidence and stretches of every sequence under `root`, by its folder relative to `root`.

    `source` is folders, silhouettes, keypoints, pose3d, mhformer, another registered name or the path of a table.
    For those that need poses, `root` holds the poses. `dataset` says how to read folder names, and defaults to
    `root`'s name.
    """
    root = Path(root).expanduser()
    dataset = dataset or root.resolve().name
    chosen = ViewSource(str(source or default_source(dataset)), root, dataset, root, mhformer_checkpoint, data_in_use)
    if chosen.needs_poses:
        names = list(chosen.pose_readers)
        sequences = Sequences(names, names)  # Only their names are read.
    else:
        sequences = open_sequences(root, data_in_use=data_in_use, cache=False)
    return dict(zip(sequences.names, chosen.views(sequences, ProcessGroup(device=best_device()))))
