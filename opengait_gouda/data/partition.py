"""Which subjects adapt and which are scored."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..errors import GoudaError, some
from ..files import MB, read_bytes

LIMIT = 64 * MB


@dataclass(frozen=True)
class Partition:
    train: list[str]
    test: list[str]
    probes: frozenset[str] = frozenset()  # Gait3D's PROBE_SET.

    def dumps(self) -> str:
        return json.dumps({"TRAIN_SET": self.train, "TEST_SET": self.test}, indent=1)


def split(subjects: list[str]) -> Partition:
    """The first 60% adapt, which on CASIA-B is the standard 74 of 124."""
    count = round(0.6 * len(subjects))
    return Partition(subjects[:count], subjects[count:])


def read_partition(path: Path) -> Partition:
    """A partition file in OpenGait's format."""
    content = read_bytes(path, LIMIT)
    try:
        stored = json.loads(content, parse_int=str)
    except (ValueError, RecursionError) as error:
        raise GoudaError(f"The partition {path} is not valid JSON in UTF-8 or UTF-16: {error}.") from error
    sets = []
    for key, default in (("TRAIN_SET", None), ("TEST_SET", []), ("PROBE_SET", [])):
        names = stored.get(key, default) if isinstance(stored, dict) else None
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise GoudaError(f'The partition {path} needs {key} as a list of folder names: ["001", "002"].')
        sets.append([name.strip() for name in names])
    if twice := [name for name, count in Counter(sets[0] + sets[1]).items() if count > 1]:
        raise GoudaError(f"The partition {path} lists subjects more than once: {some(twice)}. Keep one of each.")
    return Partition(sets[0], sets[1], frozenset(sets[2]))
