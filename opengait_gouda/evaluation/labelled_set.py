"""The sequences that a run is scored on. None is dropped without a word, and none was adapted on."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..compute.ranks import ProcessGroup
from ..data.partition import Partition
from ..data.sequences import Sequences
from ..data.survey import Survey, survey
from ..errors import GoudaError, some
from ..views.sources import ViewSource
from .conditions import Folders, standard_protocol
from .protocols import STANDARD, Protocol, make_protocol, refuse_unknown


@dataclass(frozen=True)
class AdaptedOn:
    """Whom a model has seen: by the names of their folders, and by the checksums of their walks."""

    subjects: frozenset[str] = frozenset()
    checksums: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Origin:
    """Where test sequences come from."""

    root: Path | None = None
    dataset: str | None = None
    views: ViewSource = field(default_factory=lambda: ViewSource("silhouettes"))
    partition: Partition | None = None  # If it chose them.


@dataclass(frozen=True)
class LabelledSet:
    sequences: Sequences
    kept: np.ndarray  # Indices of the sequences that are scored. The protocol is over these alone.
    lengths: np.ndarray  # Of all sequences.
    checksums: np.ndarray
    protocol: Protocol
    record: dict[str, object]  # What the scores say about it.

    @property
    def names(self) -> list[str]:
        return [self.sequences.names[index] for index in self.kept]


def labelled_set(
    sequences: Sequences,
    group: ProcessGroup,
    origin: Origin,
    adapted_on: AdaptedOn,
    protocol: str | None = None,
    workers: int = 1,
    judge: bool = True,
) -> LabelledSet:
    refuse_unknown(protocol)
    everything = np.arange(len(sequences))
    protocol = protocol or standard_protocol(_folders(sequences, everything, origin))
    standard = protocol in STANDARD
    # A public protocol's figures are comparable only over all of its sequences, however poor.
    found = survey(sequences, group, workers, judge=judge and not standard)
    notes = list(found.notes)

    labelled = np.array(sequences.labelled) | standard
    if not labelled.all():
        notes.append(f"Not scored, for lack of a person's folder: {(~labelled).sum():,} tracks.")
    known = _known_people(sequences, found, adapted_on)
    if known:
        notes.append(f"Not scored, since the model was adapted on them: {some(known)}.")
    kept = np.array([at for at in found.kept if labelled[at] and sequences.subjects[at] not in known], dtype=int)

    people = sorted({sequences.subjects[at] for at in kept})
    if len(people) < 2:
        who = f"only {people[0]}" if people else "nobody"
        advice = 'If those are other people under the same names, add "--other-people".' if known else sequences.advice
        raise GoudaError(
            " ".join([f"There is {who} to score, and telling people apart takes two at least.", *notes, advice]).strip()
        )

    def views() -> list[float]:
        skipped = set(np.setdiff1d(everything, kept).tolist())
        estimates = origin.views.views(sequences, group, skip=skipped)
        return [estimates[at].view for at in kept]

    chosen = make_protocol(_folders(sequences, kept, origin), protocol, views)
    record: dict[str, object] = {
        "root": str(origin.root) if origin.root else None,
        "left_out": {sequences.names[at]: cause for at, cause in found.left_out.items()},
        "notes": notes,
    }
    return LabelledSet(sequences, kept, found.lengths, found.checksums, chosen, record)


def _folders(sequences: Sequences, index: np.ndarray, origin: Origin) -> Folders:
    cameras = sequences.cameras
    return Folders(
        names=[sequences.names[at] for at in index],
        subjects=[sequences.subjects[at] for at in index],
        cameras=[cameras[at] for at in index] if cameras else None,
        dataset=origin.dataset,
        named_by_angle=origin.views.name == "folders",
        probe_set=origin.partition.probes if origin.partition else (),
        gallery_set=origin.partition.gallery if origin.partition else (),
    )


def _known_people(sequences: Sequences, found: Survey, adapted_on: AdaptedOn) -> dict[str, None]:
    """Those who are no strangers to the model, in order. One walk that it adapted on is enough."""
    people = [subject for subject, labelled in zip(sequences.subjects, sequences.labelled) if labelled]
    by_name = dict.fromkeys(person for person in people if person in adapted_on.subjects)
    copied = [at for at in found.kept if sequences.labelled[at] and found.checksums[at] in adapted_on.checksums]
    return {**by_name, **dict.fromkeys(sequences.subjects[at] for at in copied)}
