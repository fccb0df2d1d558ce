"""The people score: cross-view retrieval of the held-out people, as the source model's groups define them."""

from __future__ import annotations

import torch
from torch import Tensor

from ...compute.tiles import similarity_rows
from ...engine.target import UNKNOWN
from ...engine.validation import SCORES, Validation, halves_score
from ...method.angles import view_bins, view_gap, widest_gap
from .finding import find_people

FEWEST_PAIRS = 20  # With fewer, one miss moves the score by more than a checkpoint does.


@SCORES.register("people")
def people_score(validation: Validation, embeddings: Tensor) -> float:
    """Retrieval of the people found, across views and looks

    For each pair of one person's stretches, the reciprocal rank of the second among strangers of its view.
    Where hardly anybody is found twice, it is half retrieval instead.
    """
    if "person" not in validation.memory:
        found = find_people(validation.embedder.features(), validation.target)
        validation.memory["person"] = found.person[validation.index]
    person, views = validation.memory["person"], validation.stretches.views
    bins = view_bins(views)
    least_gap = validation.settings.cross_view if widest_gap(views) > validation.settings.cross_view else -1

    reciprocal_ranks = [torch.zeros(0)]
    for some, similarity in similarity_rows(embeddings, embeddings):
        same = (person[some, None] == person) & (person != UNKNOWN)
        wanted = same & (view_gap(views[some, None], views) > least_gap)
        wanted.diagonal(some.start).fill_(False)
        for number in bins.unique():
            inside = bins == number
            rivals = similarity[:, inside].masked_fill(same[:, inside], -2).sort().values
            beaten = torch.searchsorted(rivals, similarity[:, inside].contiguous())
            reciprocal_ranks.append((1 / (1 + rivals.shape[1] - beaten))[wanted[:, inside]])
    pairs = torch.cat(reciprocal_ranks)
    return float(pairs.mean()) if len(pairs) >= FEWEST_PAIRS else halves_score(validation, embeddings)
