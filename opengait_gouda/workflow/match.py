"""Matching a folder of probes against a folder of enrolled people."""

from __future__ import annotations

import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from ..data.sequences import Sequences
from ..engine.weights import digest
from ..errors import GoudaError, some
from ..evaluation.cohort import WALKS, has_cohort, load_cohort, make_cohort, save_cohort
from ..evaluation.embeddings_file import Embedded, read_embeddings, write_embeddings
from ..evaluation.matching import (
    Cohort,
    Gallery,
    Threshold,
    rank_people,
    threshold_from_cohort,
    threshold_from_gallery,
    threshold_from_strangers,
)
from ..inference import Log, Model, stamp
from .matches import Matches


@dataclass(frozen=True)
class Cutoff:
    """How the threshold is set."""

    rate: float
    strangers: Path | None = None
    similarity: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.rate < 1:
            raise GoudaError(f"--false-match-rate is a share between 0 and 1, as in 0.01 for 1%, but is {self.rate:g}.")
        if self.strangers and self.similarity is not None:
            raise GoudaError("--strangers sets the threshold, and so does --threshold. Give one of them.")


def match_walks(
    model: Model, gallery: Path, probe: Path, top: int, cutoff: Cutoff, layout: str | None, cache: Path, log: Log
) -> Matches:
    """`cache` is a folder in which the gallery's embeddings are kept for the next time."""
    probes = _walks(model, probe, log)
    enrolled = _stored(model, gallery, log) or _enrol(model, gallery, layout, cache, log)
    _refuse_other_size(probes, enrolled)
    people = Gallery(enrolled.embeddings, enrolled.subjects)
    threshold = _threshold(model, enrolled, people, cutoff, log)
    return Matches(probes, enrolled, people, rank_people(probes.embeddings, people, top), threshold)


def target_cohort(model: Model) -> Cohort:
    """The run's own. If this checkpoint has none yet, it is made from the target, and kept."""
    folder, run_config = model.folder, model.run_config
    assert folder is not None and run_config is not None
    if has_cohort(folder, model.checksum):
        return load_cohort(folder, model.checksum)
    if not run_config.dataset:
        raise GoudaError("The run does not record where its target is.")
    cohort = make_cohort(folder, run_config.sequences(train=True, cache=True), model.encoder)
    with suppress(GoudaError):  # A read-only run folder still matches.
        save_cohort(folder, model.checksum, cohort)
    return cohort


def _threshold(model: Model, enrolled: Embedded, gallery: Gallery, cutoff: Cutoff, log: Log) -> Threshold | None:
    if cutoff.similarity is not None:
        return Threshold(cutoff.similarity)
    if cutoff.strangers:
        walks = _walks(model, cutoff.strangers, log)
        _refuse_other_size(walks, enrolled)
        return threshold_from_strangers(walks.embeddings, gallery, cutoff.rate)
    if model.folder:
        try:
            cohort = target_cohort(model)
        except GoudaError as fault:
            log(f"The threshold cannot be set on the run's target. {fault}")
        else:
            if threshold := threshold_from_cohort(cohort, gallery, cutoff.rate):
                return threshold
    return threshold_from_gallery(gallery, cutoff.rate, WALKS)


def _walks(model: Model, path: Path, log: Log) -> Embedded:
    return _stored(model, path, log) or model.embed(model.read(path), log, path, judge=True)


def _stored(model: Model, path: Path, log: Log) -> Embedded | None:
    """The embeddings in a file from `gouda embed`. Any other .npz may be a walk's masks."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if not {"sequence.npy", "embedding.npy"} & set(archive.namelist()):
            return None
    walks = read_embeddings(path)
    if not walks.model:
        log(f"{path} does not say which model embedded it. It is taken to be this one.")
    elif walks.model != model.checksum:
        raise GoudaError(
            f"{path} was embedded by another model, so its similarities would mean nothing. "
            "Name that model's run with --run, or embed the walks again."
        )
    return walks


def _refuse_other_size(walks: Embedded, enrolled: Embedded) -> None:
    sizes = [list(each.embeddings.shape[1:]) for each in (walks, enrolled)]
    if sizes[0] != sizes[1]:
        raise GoudaError("Embeddings of {} cannot be compared with the gallery's of {}. Use one model.".format(*sizes))


def _enrol(model: Model, root: Path, layout: str | None, cache: Path, log: Log) -> Embedded:
    """Only the walks that are new, or have changed, are embedded."""
    sequences = model.read(root, layout)
    if not layout and not all(sequences.labelled):  # In a gallery, a top folder is a person even with one walk.
        sequences = model.read(root, "person")
    path = cache / f"gallery-{digest([bytes(root.resolve()), model.checksum.encode()])[:8]}.npz"
    stamps = [stamp(item) for item in sequences.items]
    known = _cached(path)
    fresh = [at for at, key in enumerate(zip(sequences.names, stamps)) if key not in known]
    added = _embed_some(model, sequences, fresh, log)
    known.update(zip(zip(added.names, added.stamps), added.embeddings))

    kept = [at for at, key in enumerate(zip(sequences.names, stamps)) if key in known]
    walks = Embedded(
        names=[sequences.names[at] for at in kept],
        subjects=[sequences.subjects[at] for at in kept],
        embeddings=torch.stack([known[sequences.names[at], stamps[at]] for at in kept]),
        model=model.checksum,
        root=str(root.absolute()),
        stamps=[stamps[at] for at in kept],
        left_out=added.left_out,
    )
    if added.names or len(kept) != len(known):
        write_embeddings(path, walks)
    log(f"Enrolled: {some(dict.fromkeys(walks.subjects), 5)}. If those are not people, set --layout.")
    log(f"The gallery has {len(kept):,} walks, {len(added.names):,} of them newly embedded. They are kept in {path}.")
    return walks


def _cached(path: Path) -> dict[tuple[str, str], torch.Tensor]:
    with suppress(GoudaError):  # A missing or damaged one is made again.
        walks = read_embeddings(path)
        return dict(zip(zip(walks.names, walks.stamps), walks.embeddings))
    return {}


def _embed_some(model: Model, sequences: Sequences, index: list[int], log: Log) -> Embedded:
    nothing = Embedded([], [], torch.empty(0))
    if not index:
        return nothing
    try:
        return model.embed(sequences.select(index), log, judge=True)
    except GoudaError:
        if len(index) == len(sequences):
            raise
    # Bad walks are never kept, so they may be most of the new ones. Only the whole gallery says if it is mostly bad.
    return model.embed(sequences, log, judge=True)
