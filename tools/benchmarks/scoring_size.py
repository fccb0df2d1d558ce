"""Memory and time of scoring and matching at size, on random embeddings. Each row has a process of its own."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import torch

from opengait_gouda.compute.devices import keep_freed_memory
from opengait_gouda.evaluation.conditions import Folders
from opengait_gouda.evaluation.embeddings_file import Embedded, read_embeddings, write_embeddings
from opengait_gouda.evaluation.matching import Cohort, Gallery, rank_people, threshold_from_cohort
from opengait_gouda.evaluation.metrics import retrieve
from opengait_gouda.evaluation.protocols import make_protocol

from .timing import peak_megabytes

GAITSET, BUNDLED = (256, 62), (48, 16)
VIEWS = 14  # As in OU-MVLP, where each person walks twice.
LARGE, OUMVLP = 45_000, 120_000  # Sequences: the first fits in 4 GB.
PROBES = 1024  # One tile. More probes take more time, and under 100 bytes more for each look-up.


def measure(data: Path) -> Iterator[dict]:
    for protocol in ("oumvlp", "cross-camera"):
        small, large = (_alone(_score, count, protocol) for count in (LARGE // 10, LARGE))
        yield from (small, large)
        growth = (large["Peak GB"] - small["Peak GB"]) / (LARGE - LARGE // 10)
        extrapolated = large["Peak GB"] + growth * (OUMVLP - LARGE)
        yield {
            "Job": f"Scoring, {protocol}; extrapolated",
            "Embeddings": f"{OUMVLP:,} x 256 x 62",
            "Peak GB": extrapolated,
        }
    for people in (10_000, 100_000):
        yield _alone(_match, 100_000, people)


def _alone(work, *arguments) -> dict:
    with ProcessPoolExecutor(1, get_context("spawn"), keep_freed_memory) as pool:
        return pool.submit(work, *arguments).result()


def _row(job: str, embeddings: torch.Tensor, began: float) -> dict:
    size = " x ".join(f"{length:,}" for length in embeddings.shape)
    return {
        "Job": job,
        "Embeddings": size,
        "Peak GB": peak_megabytes() / 1024,
        "CPU seconds": time.process_time() - began,
    }


def _score(count: int, name: str) -> dict:
    names = [f"{at // (2 * VIEWS)}/{at // VIEWS % 2:02d}/{at % VIEWS:03d}" for at in range(count)]
    subjects, _, cameras = zip(*(sequence.split("/") for sequence in names))
    protocol = make_protocol(Folders(names, subjects, cameras), name)
    probes = protocol.conditions["all"].probes.copy()
    probes[probes.nonzero()[0][PROBES:]] = False
    protocol.conditions["all"] = replace(protocol.conditions["all"], probes=probes)
    embeddings = torch.rand(count, *GAITSET)
    began = time.process_time()
    retrieve(embeddings, protocol)["all"].figures()
    return _row(f"Scoring {PROBES:,} probes, {name}", embeddings, began)


def _match(count: int, people: int) -> dict:
    """From reading the stored gallery to the ranking and its threshold."""
    subjects = [str(at % people) for at in range(count)]
    probes = torch.randn(1000, *BUNDLED)
    cohort = Cohort(torch.randn(1000, *BUNDLED), [""] * 1000)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "gallery.npz")
        write_embeddings(path, Embedded(subjects, subjects, torch.randn(count, *BUNDLED)))
        began = time.process_time()
        stored = read_embeddings(path)
    gallery = Gallery(stored.embeddings, stored.subjects)
    threshold_from_cohort(cohort, gallery, 0.01)
    rank_people(probes, gallery, top=5)
    return _row(f"Matching 1,000 probes to {people:,} people", stored.embeddings, began)
