"""Which subjects adapt and which are scored."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..errors import GoudaError, some
from ..files import MB, read_bytes
from .names import plain_name
from .sequences import Sequences

LIMIT = 64 * MB


@dataclass(frozen=True)
class Partition:
    train: list[str]
    test: list[str]
    probes: frozenset[str] = frozenset()  # Gait3D's PROBE_SET.
    gallery: frozenset[str] = frozenset()  # CCGR-MINI's GALLERY_SET.

    def dumps(self) -> str:
        optional = {"PROBE_SET": sorted(self.probes), "GALLERY_SET": sorted(self.gallery)}
        present = {key: names for key, names in optional.items() if names}
        return json.dumps({"TRAIN_SET": self.train, "TEST_SET": self.test, **present}, indent=1)


def split(subjects: list[str]) -> Partition:
    """The first 60% adapt, which on CASIA-B is the standard 74 of 124."""
    count = round(0.6 * len(subjects))
    return Partition(subjects[:count], subjects[count:])


def default_partition(sequences: Sequences) -> Partition:
    """Unlabelled tracks adapt and labelled people are scored. Where the tracks are few, some people adapt too."""
    labelled = dict(zip(sequences.subjects, sequences.labelled))
    people = [subject for subject in labelled if labelled[subject]]
    tracks = [subject for subject in labelled if not labelled[subject]]
    if len(tracks) >= len(people):
        return Partition(tracks, people)
    halves = split(people)
    return Partition(tracks + halves.train, halves.test)


def read_partition(path: Path) -> Partition:
    """A partition file in OpenGait's format."""
    content = read_bytes(path, LIMIT)
    try:
        stored = json.loads(content, parse_int=str)
    except (ValueError, RecursionError) as error:
        raise GoudaError(f"The partition {path} is not valid JSON in UTF-8 or UTF-16: {error}.") from error
    sets = []
    for key, default in (("TRAIN_SET", None), ("TEST_SET", []), ("PROBE_SET", []), ("GALLERY_SET", [])):
        names = stored.get(key, default) if isinstance(stored, dict) else None
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise GoudaError(f'The partition {path} needs {key} as a list of folder names: ["001", "002"].')
        sets.append([plain_name(name) for name in names])
    if twice := [name for name, count in Counter(sets[0] + sets[1]).items() if count > 1]:
        raise GoudaError(f"The partition {path} lists subjects more than once: {some(twice)}. Keep one of each.")
    return Partition(sets[0], sets[1], frozenset(sets[2]), frozenset(sets[3]))
