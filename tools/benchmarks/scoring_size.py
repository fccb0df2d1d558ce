"""Memory and time of scoring and matching at size, on random embeddings. Each row has a process of its own."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch import nn

from opengait_gouda.compute.devices import keep_freed_memory
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.data.walkers.scenes import camera_ring
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.run_folder import IDENTITY, SOURCE_CHECKSUM, SUMMARY, RunFolder
from opengait_gouda.engine.weights import checksum
from opengait_gouda.evaluation.conditions import Folders
from opengait_gouda.evaluation.embeddings_file import Embedded, read_embeddings, write_embeddings
from opengait_gouda.evaluation.labelled_set import LabelledSet
from opengait_gouda.evaluation.matching import Cohort, Gallery, rank_people, threshold_from_cohort
from opengait_gouda.evaluation.protocols import make_protocol
from opengait_gouda.evaluation.scoring import Scoring, score_run

from .timing import peak_megabytes

GAITSET, BUNDLED = (256, 62), (48, 16)
VIEWS = 14  # As in OU-MVLP, where each person walks twice.
LARGE, OUMVLP = 40_000, 120_000  # Sequences: the first fits in 4 GB.
PROBES = 1024  # One tile. More probes take more time, and under 100 bytes more for each look-up.


def measure(data: Path) -> Iterator[dict]:
    for protocol in ("oumvlp", "cross-camera"):
        small, large = (_alone(_score, count, protocol) for count in (LARGE // 10, LARGE))
        yield from (small, large)
        growth = (large["Peak GB"] - small["Peak GB"]) / (LARGE - LARGE // 10)
        extrapolated = large["Peak GB"] + growth * (OUMVLP - LARGE)
        yield {
            "RunConfig": f"Scoring, {protocol}; extrapolated",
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
        "RunConfig": job,
        "Embeddings": size,
        "Peak GB": peak_megabytes() / 1024,
        "CPU seconds": time.process_time() - began,
    }


class _Noise(nn.Module):
    """Stands in for a model, whose own memory is not the question here."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return self.scale * torch.rand(len(clips), *GAITSET)


def _score(count: int, name: str) -> dict:
    """A whole scoring, of the source and then of the adapted model."""
    names = [f"{at // (2 * VIEWS)}/{at // VIEWS % 2:02d}/{at % VIEWS:03d}" for at in range(count)]
    subjects, _, cameras = zip(*(sequence.split("/") for sequence in names))
    protocol = make_protocol(Folders(names, subjects, cameras), name)
    probes = protocol.conditions["all"].probes.copy()
    probes[probes.nonzero()[0][PROBES:]] = False
    protocol.conditions["all"] = replace(protocol.conditions["all"], probes=probes)
    frames = next(camera_ring(people=1, seed=0, frames=1)).frames
    sequences = Sequences([frames] * count, names)
    test = LabelledSet(sequences, np.arange(count), np.ones(count, int), np.zeros(count, int), protocol, {})

    model = _Noise()
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch))
        folder.write_json(IDENTITY, {SOURCE_CHECKSUM: checksum(model.state_dict())})
        folder.write_json(SUMMARY, {"finished": False, "selected_iteration": 0, "target": {}})
        folder.save_model(1, model.state_dict())
        began = time.process_time()
        scored = score_run(folder, test, Encoder(model, ProcessGroup()), model.state_dict(), Scoring(iteration=1))
    return _row(f"Scoring {PROBES:,} probes, {name}", scored.embeddings, began)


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
