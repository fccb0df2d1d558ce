"""Time and memory of mining at OU-MVLP's size, on generated embeddings. Each size runs in a process of its own."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opengait_gouda import select_triplets
from opengait_gouda.engine.features import Features
from opengait_gouda.engine.last_layer import InputReader, LastLayer
from opengait_gouda.engine.target import UNKNOWN, Stretches, Target
from opengait_gouda.recipes.people.discriminant import Discriminant
from opengait_gouda.recipes.people.finding import find_people

from .timing import peak_megabytes

VIEWS, SEQUENCES = 13, 26  # Of each person.
# What is timed, sequences, channels and parts.
SIZES = [
    ("Finding people and solving", 13_000, 128, 16),
    ("Finding people and solving", 130_000, 128, 16),
    ("Finding people and solving", 2_000, 256, 62),
    ("Finding people and solving", 20_000, 256, 62),
    ("Finding people and solving", 120_000, 256, 62),
    ("Algorithm 1", 13_000, 128, 16),
    ("Algorithm 1", 2_000, 256, 62),
    ("Algorithm 1", 20_000, 256, 62),
]


def problem(count: int, channels: int, parts: int) -> tuple[Tensor, Tensor]:
    """[n, p, c] and views: identity, plus view, plus noise."""
    torch.manual_seed(0)
    embeddings, by_view = torch.randn(count, parts, channels), 0.8 * torch.randn(VIEWS, parts, channels)
    view = torch.arange(count) % VIEWS
    for start in range(0, count, SEQUENCES):
        own = slice(start, start + SEQUENCES)
        embeddings[own] += 0.7 * torch.randn(parts, channels) + by_view[view[own]]
    return embeddings, view * 18.0


def group_and_solve(inputs: Tensor, views: Tensor) -> str:
    count, parts, width = inputs.shape
    matrices, ones = list(torch.eye(width).repeat(parts, 1, 1)), torch.ones(parts, width)
    layer = LastLayer(InputReader((), width), matrices, torch.arange(width).expand(parts, -1), ones, 0 * ones, False)
    sample = torch.arange(256)
    features = Features(inputs, inputs[sample] + 0.3 * torch.randn(256, parts, width), sample, layer)
    stretches = Stretches(SimpleNamespace(), np.arange(count), np.zeros(count), np.ones(count), views)
    target = Target(stretches, np.full(count, UNKNOWN), {"train": count})
    discriminant = Discriminant(features, views, count, layer.weight())
    person = find_people(features, target, discriminant).person
    layer.write(discriminant.solve(person))
    return f"{int(person.max()) + 1:,} of {count // SEQUENCES:,} people"


def timed(job: str, count: int, channels: int, parts: int) -> dict[str, Any]:
    before = peak_megabytes()
    embeddings, views = problem(count, channels, parts)
    began = time.process_time()
    if job == "Algorithm 1":
        found = f"{len(select_triplets(embeddings.mT, views)):,} triplets"
    else:
        found = group_and_solve(embeddings, views)
    return {
        "Job": job,
        "Size": f"{count:,} x {channels} x {parts}",
        "CPU seconds": time.process_time() - began,
        "Peak MB": round(peak_megabytes() - before),
        "Of which the input": round(embeddings.numel() / 2**18),
        "Found": found,
    }


def measure(data: Path) -> Iterator[dict[str, Any]]:
    # A spawned process would begin at this one's peak of memory.
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:
        for size in SIZES:
            yield pool.apply(timed, size)
