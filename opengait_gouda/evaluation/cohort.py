"""A sample of a run's target as its model embeds it, on which `match` sets its threshold."""

from __future__ import annotations

import numpy as np

from ..data.sequences import Sequences
from ..engine.encoder import Encoder
from ..engine.run_folder import EVIDENCE, RunFolder
from ..errors import GoudaError
from ..method.similarity import unit_parts
from .matching import Cohort
from .whole_walks import embed_whole

WALKS = 1000  # Ten of them then lie above a threshold for 1%.
FRAMES = 64  # Two or three strides, after which an embedding changes little.


def make_cohort(folder: RunFolder, sequences: Sequences, encoder: Encoder) -> Cohort:
    """Every rank calls this, and the first gets the embeddings. `sequences` are those that the run adapted on."""
    adapted_on = set(folder.load(EVIDENCE)["names"])  # Without the tracks that were left out.
    usable = [at for at, name in enumerate(sequences.names) if name in adapted_on]
    if not usable:
        raise GoudaError(f"None of the sequences that the run in {folder.path} adapted on is there.")
    index = np.sort(np.random.default_rng(0).permutation(usable)[:WALKS])
    lengths = np.zeros(len(sequences), int)
    lengths[index] = [len(sequences[at]) for at in index.tolist()]
    return Cohort(
        embed_whole(encoder, sequences, index, lengths, FRAMES, "Embedding a sample of the target"),
        subjects=[sequences.subjects[at] if sequences.labelled[at] else "" for at in index],
    )


def has_cohort(folder: RunFolder, model: str) -> bool:
    return folder.has(_name(model))


def save_cohort(folder: RunFolder, model: str, cohort: Cohort) -> None:
    """`model` is the checksum of the weights that embedded it."""
    halved = unit_parts(cohort.embeddings).half()
    folder.save(_name(model), {"embeddings": halved, "subjects": list(cohort.subjects)})


def load_cohort(folder: RunFolder, model: str) -> Cohort:
    stored = folder.load(_name(model))
    return Cohort(stored["embeddings"].float(), stored["subjects"])


def _name(model: str) -> str:
    return f"cohorts/{model}.pt"
