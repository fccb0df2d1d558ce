"""Listing, reading and judging each real data set, and how much of it is left out."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.survey import kind_of, survey

from .real_sets import FOLDERS, untuned, whole_set


def measure(data: Path) -> Iterator[dict]:
    for name in FOLDERS:
        survey(whole_set(data, name), ProcessGroup(), judge=False)  # So that the files are in the system's cache.
        began = time.process_time()
        sequences = whole_set(data, name)
        found = survey(sequences, ProcessGroup())
        seconds = time.process_time() - began
        others = untuned(sequences, name)
        causes = Counter(map(kind_of, found.left_out.values()))
        yield {
            "Data": f"{name}, {'pickles' if sequences.items[0].pickled else 'PNG'}",
            "Sequences": len(sequences),
            "Sequences a CPU second": round(len(sequences) / seconds),
            "Left out, %": 100 * len(found.left_out) / len(sequences),
            "Of untuned people, %": 100 * len(found.left_out.keys() & others) / len(others),
            "Causes": ", ".join(f"{count} {kind}" for kind, count in causes.most_common()),
        }
