"""How many strangers really pass the threshold of `gouda match`, on CASIA-B with half of the probes strangers."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from opengait_gouda import adapt, embed, load_model
from opengait_gouda.evaluation.cohort import WALKS
from opengait_gouda.evaluation.matching import (
    Cohort,
    Gallery,
    rank_people,
    threshold_from_cohort,
    threshold_from_gallery,
)
from opengait_gouda.inference import open_run_model
from opengait_gouda.workflow.match import target_cohort

from .targets import Walks, load

RECIPE = "instant"  # It takes a tenth of the default recipe's time.
RATE = 0.01
SPLITS = 20
EVERY_WALK = 44  # Four normal walks, from eleven views.


def measure(data: Path, target_name: str = "CASIA-B", recipe: str = RECIPE) -> Iterator[dict]:
    target = load(data, target_name)
    test, model = target.test, load_model()
    direct = embed(model, test.frames)[1]
    with tempfile.TemporaryDirectory() as run:
        adapt(model, target.train.frames, target.train.views, output=run, recipe=recipe)
        cohort = target_cohort(open_run_model(Path(run)))
    adapted = embed(model, test.frames)[1]

    half = len(np.unique(test.subjects)) // 2
    for people, walks in ((half, EVERY_WALK), (half, 4), (half, 1), (5, 4)):
        name = f"{people} people, {walks} {'walk' if walks == 1 else 'walks'} each"
        yield _row(name, test, adapted, target.gallery, cohort, people, walks)
    yield _row(f"{half} people, {EVERY_WALK} walks each; no run", test, direct, target.gallery, None, half, EVERY_WALK)

    seen = target.train.of(np.unique(target.train.subjects)[:half])
    in_target = (seen, embed(model, seen.frames)[1])
    yield _row(f"{half} people of the target, 4 walks each", test, adapted, target.gallery, cohort, half, 4, in_target)


def _row(
    name: str,
    test: Walks,
    embeddings: Tensor,
    gallery_kinds: list[str],
    cohort: Cohort | None,
    people: int,
    walks_each: int,
    others: tuple[Walks, Tensor] | None = None,
) -> dict:
    """The enrolled come from one half of the test subjects, or from `others`."""
    known, known_embeddings = others or (test, embeddings)
    false_matches, found, promised = [], [], []
    for split in range(SPLITS):
        rng = np.random.default_rng(split)
        shuffled = rng.permutation(np.unique(test.subjects))
        enrolled = np.unique(known.subjects) if others else shuffled[:people]
        enrollable = np.isin(known.kinds, gallery_kinds)
        own = (np.flatnonzero(enrollable & (known.subjects == person)) for person in enrolled)
        chosen = np.concatenate([rng.permutation(walks)[:walks_each] for walks in own])
        gallery = Gallery(known_embeddings[chosen], known.subjects[chosen].tolist())
        if cohort:
            threshold = threshold_from_cohort(cohort, gallery, RATE)
        else:
            threshold = threshold_from_gallery(gallery, RATE, WALKS)

        strangers = np.isin(test.subjects, shuffled[len(shuffled) // 2 :]) & ~np.isin(test.kinds, gallery_kinds)
        best = rank_people(embeddings[strangers], gallery, top=1)
        false_matches.append(100 * np.mean(best.similarities.numpy() > threshold.similarity))
        probes = np.isin(known.subjects, enrolled) & ~enrollable
        best = rank_people(known_embeddings[probes], gallery, top=1)
        right = gallery.people[best.people[:, 0].numpy()] == known.subjects[probes]
        found.append(100 * np.mean(right & (best.similarities[:, 0].numpy() > threshold.similarity)))
        promised.append(threshold.rate)
    assert max(promised) <= RATE, "there were too few walks to set the threshold on"
    return {
        "Gallery": name,
        "Strangers who pass": f"{np.mean(false_matches):.2f}",
        "Range over halves": f"{min(false_matches):.1f} to {max(false_matches):.1f}",
        "Found": float(np.mean(found)),
    }
