"""The sources of views, behind one function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..compute.devices import best_device
from ..compute.ranks import ProcessGroup
from ..data.datasets import known_as
from ..data.index import scan
from ..data.prefetch import prefetch
from ..data.sequences import Sequences
from ..errors import GoudaError, nearest, refuse
from ..progress import track
from .estimate import Estimate
from .folders import PATTERNS, from_folders
from .keypoints import from_keypoints
from .mhformer import MHFormer
from .pose3d import from_pose3d
from .poses import as_coco, find_poses
from .silhouettes import silhouette_estimator
from .table import read_table

FROM_POSES = ("keypoints", "pose3d", "mhformer")
ESTIMATED = ("silhouettes", *FROM_POSES)
SOURCES = ("folders", *ESTIMATED)


@dataclass(frozen=True)
class ViewSource:
    """Where views come from: one of SOURCES, or the path of a table."""

    name: str
    root: Path | None = None
    dataset: str | None = None
    poses: Path | None = None
    mhformer_checkpoint: str | None = None

    def __post_init__(self) -> None:
        if self.name not in SOURCES and not Path(self.name).expanduser().is_file():
            guess = "" if Path(self.name).suffix else f' Did you mean "{nearest(self.name, SOURCES)}"?'
            raise GoudaError(f'gouda.views: "{self.name}" is neither a table nor one of {", ".join(SOURCES)}.{guess}')
        if self.name in FROM_POSES and not self.poses:
            raise GoudaError(f'gouda.views: {self.name} needs "poses", the root of the pose files.')
        if self.name == "mhformer" and not self.mhformer_checkpoint:
            raise GoudaError("mhformer needs mhformer_checkpoint: the path or URL of weights from MHFormer's authors.")

    def views(self, sequences: Sequences, group: ProcessGroup) -> list[Estimate]:
        """One estimate for each sequence. A sequence with no poses has an unknown view."""
        names = sequences.names
        if self.name == "folders":
            return from_folders(names, self.dataset)
        if self.name == "silhouettes":
            return _each(range(len(names)), sequences.__getitem__, silhouette_estimator(group.device), names, group)
        if self.name in FROM_POSES:
            found = self.from_poses(group, names)
            return [found.get(name, Estimate()) for name in names]
        return read_table(Path(self.name).expanduser(), names, self._exists)

    def from_poses(self, group: ProcessGroup, wanted: Sequence[str] | None = None) -> dict[str, Estimate]:
        assert self.poses is not None
        readers = find_poses(self.poses, three_d=self.name == "pose3d")
        names = list(readers) if wanted is None else [name for name in wanted if name in readers]
        if wanted and not names:
            raise GoudaError(
                f"No poses in {self.poses} match a sequence: it has {next(iter(readers))}, not {wanted[0]}."
            )
        lifted = MHFormer(self.mhformer_checkpoint or "", group.device).estimate if self.name == "mhformer" else None

        def estimate(stored: np.ndarray) -> Estimate:
            return from_pose3d(stored) if self.name == "pose3d" else (lifted or from_keypoints)(as_coco(stored))

        return dict(zip(names, _each(range(len(names)), lambda at: readers[names[at]](), estimate, names, group)))

    def _exists(self, name: str) -> bool:
        return (
            bool(name) and self.root is not None and any((self.root / f"{name}{end}").exists() for end in ("", ".pkl"))
        )


def default_source(dataset: str | None) -> str:
    return "folders" if known_as(dataset) in PATTERNS else "silhouettes"


def estimate_views(
    root: str | Path,
    source: str | Path | None = None,
    *,
    dataset: str | None = None,
    mhformer_checkpoint: str | None = None,
    data_in_use: Sequence[int] | None = None,
) -> dict[str, Estimate]:
    """The view, confidence and stretches of every sequence under `root`, by its folder relative to `root`.

    `source` is folders, silhouettes, keypoints, pose3d, mhformer or the path of a table. For the three that
    need poses, `root` holds the poses. `dataset` says how to read folder names, and defaults to `root`'s name.
    """
    root = Path(root).expanduser()
    dataset = dataset or root.resolve().name
    chosen = ViewSource(str(source or default_source(dataset)), root, dataset, root, mhformer_checkpoint)
    group = ProcessGroup(device=best_device())
    if chosen.name in FROM_POSES:
        return chosen.from_poses(group)
    sequences = Sequences(scan(root), data_in_use=data_in_use, cache=False)
    return dict(zip(sequences.names, chosen.views(sequences, group)))


def _each(
    jobs: range,
    read: Callable[[int], np.ndarray],
    estimate: Callable[[np.ndarray], Estimate],
    names: Sequence[str],
    group: ProcessGroup,
) -> list[Estimate]:
    """Estimate this rank's share, and name all of the unreadable sequences together."""

    def attempt(at: int) -> Estimate | str:
        try:
            return estimate(read(at))
        except GoudaError as fault:
            return str(fault)
        except ValueError as fault:
            return f"{names[at]}: {fault}."

    mine = group.share(jobs)
    done = dict(zip(mine, list(track(prefetch(attempt, mine, 0), "Estimating views", len(mine)))))
    outcomes = {at: outcome for theirs in group.collect(done) for at, outcome in theirs.items()}
    refuse([outcome for outcome in outcomes.values() if isinstance(outcome, str)])
    return [outcomes[at] for at in jobs]
