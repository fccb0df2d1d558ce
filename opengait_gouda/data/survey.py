"""Reading every sequence once before use, and leaving out those that are broken or bad."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..compute.ranks import ProcessGroup
from ..errors import GoudaError, some
from ..progress import track
from .names import plain_name
from .prefetch import prefetch
from .quality import flaw
from .sequences import Origin, Sequences
from .tables import read_rows, write_rows


@dataclass(frozen=True)
class Survey:
    lengths: np.ndarray  # 0 for a sequence that cannot be read.
    checksums: np.ndarray
    left_out: dict[int, str] = field(default_factory=dict)  # Each cause is "kind: detail".
    notes: list[str] = field(default_factory=list)  # What the user should be told.

    @property
    def kept(self) -> list[int]:
        return [index for index in range(len(self.lengths)) if index not in self.left_out]


class _Finding(NamedTuple):
    length: int
    checksum: int
    cause: str | None
    origin: Origin


def survey(sequences: Sequences, group: ProcessGroup, workers: int = 1, judge: bool = True) -> Survey:
    """Raises only if most sequences are left out. Without `judge`, only those that give no frames are."""
    mine = group.share(range(len(sequences)))
    with sequences.store.shared(group):
        # One reading thread beside the caller's would only pass the interpreter's lock to and fro.
        examined = prefetch(lambda index: _examine(sequences, index, judge), mine, workers if workers > 1 else 0)
        own = dict(zip(mine, list(track(examined, "Reading sequences", len(mine)))))
    by_index = {index: finding for theirs in group.collect(own) for index, finding in theirs.items()}
    findings = [by_index[index] for index in range(len(sequences))]
    sequences.origins.update({index: finding.origin for index, finding in enumerate(findings)})

    left_out = {}
    first_seen: dict[tuple[int, int], int] = {}
    for index, finding in enumerate(findings):
        original = first_seen.setdefault((finding.length, finding.checksum), index)
        if finding.cause:
            left_out[index] = finding.cause
        elif judge and original != index:
            left_out[index] = f"copy: it has the same frames as {sequences.names[original]}."
    if 2 * len(left_out) > len(sequences):
        raise GoudaError(_mostly_bad(sequences.names, left_out))
    lengths = np.array([finding.length for finding in findings], np.int64)
    checksums = np.array([finding.checksum for finding in findings], np.int64)
    return Survey(lengths, checksums, left_out, _notes(sequences, left_out))


def write_left_out(path: Path, names: Sequence[str], left_out: Mapping[int, str]) -> None:
    write_rows(path, ["cause"], ((names[index], cause) for index, cause in sorted(left_out.items())))


def read_left_out(path: Path) -> dict[str, str]:
    return {plain_name(row["sequence"]): row["cause"] for _, row in read_rows(path, "cause")}


def kind_of(cause: str) -> str:
    return cause.partition(":")[0]


def _examine(sequences: Sequences, index: int, judge: bool) -> _Finding:
    try:
        sequence: Any = sequences[index]
    except GoudaError as fault:
        return _Finding(0, 0, f"{getattr(fault, 'kind', 'unreadable')}: {fault}", Origin())
    origin = sequences.origins.get(index, Origin())
    if isinstance(sequence, np.ndarray):
        checksum = zlib.crc32(np.ascontiguousarray(sequence).data)
        silhouettes = sequence if sequence.dtype == np.uint8 and sequence.ndim == 3 else None
    else:
        checksum, silhouettes = sequence.checksum, sequence.silhouettes
    if not judge or silhouettes is None:
        return _Finding(len(sequence), checksum, None, origin)
    if sequences.parsing:
        silhouettes = (silhouettes > 0) * np.uint8(255)
    return _Finding(len(sequence), checksum, flaw(silhouettes, origin.crowded), origin)


def _tally(left_out: Mapping[int, str]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in Counter(map(kind_of, left_out.values())).most_common())


def _mostly_bad(names: Sequence[str], left_out: Mapping[int, str], most: int = 10) -> str:
    examples = [f"- {names[index]}: {cause}" for index, cause in list(left_out.items())[:most]]
    rest = [f"- and {len(left_out) - most:,} more"] if len(left_out) > most else []
    headline = (
        f"{len(left_out):,} of {len(names):,} sequences cannot be used ({_tally(left_out)}). Mend or remove them."
    )
    judged = set(map(kind_of, left_out.values())) & {"frozen", "cut", "doubled", "switched"}
    way_out = ['If they do show whole people walking, set "judge_tracks: false".'] if judged else []
    return "\n".join([headline, *examples, *rest, *way_out])


def _notes(sequences: Sequences, left_out: Mapping[int, str]) -> list[str]:
    notes = []
    if sequences.missing:
        notes.append(
            f"Subjects of the partition that are not on disk: {len(sequences.missing):,} ({some(sequences.missing)})."
        )
    if left_out:
        named = some([f"{sequences.names[index]} ({kind_of(cause)})" for index, cause in left_out.items()], 5)
        notes.append(f"Left out {len(left_out):,} of {len(sequences):,} sequences ({_tally(left_out)}): {named}.")
    heights = Counter(origin.aligned_size[0] for origin in sequences.origins.values() if origin.aligned_size)
    for height, count in heights.items():
        if height != sequences.height:
            notes.append(
                f"{count:,} sequences are stored aligned at {height} pixels, and are resized to {sequences.height}. "
                f'If the model was trained on {height}-pixel frames, set "frame_height: {height}".'
            )
    return notes
