"""What a run keeps for its report, so that the report needs neither the data nor the model."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.occlusions import silhouettes_of
from ..method.similarity import unit_rows
from .history import History
from .recipe import Mined
from .target import Target

POINTS = 1500  # More would only overlap in a figure.
DIMENSIONS = 48  # Enough for UMAP to find the neighbours that the whole embedding has.
EXAMPLES = 6  # Of triplets, of people, and of a person's walks: what fits on a screen.


def sketch(embeddings: Tensor) -> Tensor:
    """The leading principal components of the first few embeddings, which come in no meaningful order."""
    rows = unit_rows(embeddings[:POINTS])
    rows -= rows.mean(0)
    values, vectors = torch.linalg.eigh(rows @ rows.T)
    return (vectors * values.clamp(min=0).sqrt()).flip(1)[:, :DIMENSIONS].clone()


def portrait(sequence: Any) -> Tensor:
    """The middle frame; blank for inputs that have no silhouettes."""
    frames = silhouettes_of(sequence)
    if frames is None:
        return torch.zeros(64, 44, dtype=torch.uint8)
    return torch.from_numpy(frames[len(frames) // 2].copy())


def gather_evidence(target: Target, history: History, sketches: dict[str, Tensor], views: Tensor) -> dict[str, Any]:
    """`views` are those of the sketched sequences."""
    train, sequences = target.train, target.train.sequences
    found = [stage.mined for stage in history.stages]
    paired = [mined for mined in found if "positive" in mined]
    evidence = {
        "names": train.names,
        "subjects": [sequences.subjects[origin] for origin in train.origin],
        "labelled": [sequences.labelled[origin] for origin in train.origin],
        "views": train.views,
        "losses": history.losses,
        "sketches": sketches,
        "sketch_views": views[:POINTS].clone(),
    }
    if paired:
        evidence.update(mined=paired, **_examples(target, paired))
    if found and "person" in found[-1]:
        evidence.update(_people(target, found[-1]))
    return evidence


def _examples(target: Target, stages: list[Mined]) -> dict[str, Any]:
    last = next((mined for mined in reversed(stages) if len(mined["anchor"])), stages[0])
    rows = _spread(len(last["anchor"]))
    shown = {role: last[role][rows] for role in ("anchor", "positive", "negative") if role in last}
    portraits = {role: [portrait(target.train[at]) for at in index.tolist()] for role, index in shown.items()}
    return {"examples": shown, "portraits": portraits}


def _people(target: Target, mined: Mined) -> dict[str, Any]:
    """A few people, from the largest to the smallest, each by walks of different groups and views."""
    person, group = (mined[key][: len(target.train)] for key in ("person", "group"))
    numbers, sizes = person[person >= 0].unique(return_counts=True)
    by_size = numbers[sizes.argsort(descending=True, stable=True)]
    shown = []
    for number in by_size[_spread(len(by_size))]:
        own = (person == number).nonzero()[:, 0]
        own = own[np.lexsort((target.train.views[own].numpy(), group[own].numpy()))]
        shown.append([(at, portrait(target.train[at])) for at in own[_spread(len(own))].tolist()])
    return {"people": person.clone(), "people_shown": shown}


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(EXAMPLES, count)).astype(int)
