"""The percentage of damaged walks that is left out, on people whom nothing was tuned on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from opengait_gouda.data.masks import BadTrack, to_silhouettes
from opengait_gouda.data.quality import flaw
from opengait_gouda.data.sequences import Sequences

from . import damage
from .real_sets import FOLDERS, nominal_view, untuned, whole_set

TRIALS = 200
# The damage, and whether the other person is seen from the same view.
KINDS = {
    "Blank": (damage.blank, False),
    "Photographs": (damage.photographs, False),
    "Frozen": (damage.frozen, False),
    "Cut: no legs": (damage.no_legs, False),
    "Cut: no head": (damage.no_head, False),
    "Doubled": (damage.doubled, True),
    "Doubled, then aligned by OpenGait": (damage.doubled_and_aligned, True),
    "Switched to anyone": (damage.switched, False),
    "Switched within one view": (damage.switched, True),
}


def measure(data: Path) -> Iterator[dict]:
    sets = {name: whole_set(data, name) for name in FOLDERS}
    for kind, (inflict, same_view) in KINDS.items():
        yield {"Damage": kind, **{name: _caught(name, sets[name], inflict, same_view) for name in sets}}


def _caught(name: str, sequences: Sequences, inflict: Callable[..., np.ndarray], same_view: bool) -> float:
    rng = np.random.default_rng(0)
    pool = np.array(untuned(sequences, name))
    subjects = np.array(sequences.subjects)
    views = np.array([nominal_view(name, sequence) for sequence in sequences.names])
    caught = 0
    for index in rng.choice(pool, TRIALS):
        suitable = (subjects[pool] != subjects[index]) & ((views[pool] == views[index]) | (not same_view))
        masks = inflict(sequences[index], sequences[rng.choice(pool[suitable])], rng)
        try:
            found = to_silhouettes(masks, name)
            caught += flaw(found.frames, found.crowded) is not None
        except BadTrack:
            caught += 1
    return 100 * caught / TRIALS
