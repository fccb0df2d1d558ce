"""Everything that would stop or spoil a run, and what the run will cost."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from ..compute.devices import best_device
from ..compute.ranks import ProcessGroup
from ..data.sequences import CACHE_BYTES, Sequences, survey
from ..engine.encoder import Encoder
from ..engine.panel import Panel
from ..engine.run_folder import KEEP
from ..engine.setup import RECIPES, run_identity
from ..engine.target import Target, describe_target, make_target
from ..errors import GoudaError
from ..files import MB
from ..method.similarity import TILE, dot
from ..request import Request
from ..views.estimate import Estimate, histogram
from .checkout import find_checkout, import_opengait
from .checkpoints import load_strictly
from .config_file import read_config
from .job import Job
from .network import bare_network, encoder_for

T = TypeVar("T")
VIEW_SAMPLE = 300


def check_config(config: Path, request: Request, opengait: Path | None) -> dict[str, Any]:
    """The faults, and as much of the plan as they leave. Nothing is written."""
    faults: dict[str, None] = {}
    plan: dict[str, Any] = {}

    def attempt(step: Callable[[], T]) -> T | None:
        try:
            return step()
        except GoudaError as fault:
            faults[str(fault)] = None
            return None

    config, group = config.absolute(), ProcessGroup(device=best_device())
    written = read_config(config, request)
    if "gouda" not in written:
        raise GoudaError(f'{config} has no "gouda:" block. "gouda init" writes a config that has one.')
    with ExitStack() as stack:
        if root := attempt(lambda: find_checkout(opengait)):
            stack.callback(os.chdir, os.getcwd())
            os.chdir(root)  # As main.py's relative paths see it.
        job = Job(written, config)
        valid = attempt(lambda: job.block)
        if not valid:
            job.block = job.valid_part()
        for part in ("root", "partition", "workers", "cutting", "source_weights", "views"):
            attempt(lambda: getattr(job, part))  # noqa: B023
        attempt(job.folder.refuse_foreign)
        encoder = attempt(lambda: _encoder(job, root, group)) if root else None
        target, preparing = attempt(lambda: _target(job, group, attempt)) or (None, 0.0)
        attempt(lambda: job.partition.test and survey(job.sequences(train=False, cache=False), group, job.workers))
        if encoder and valid:
            attempt(lambda: job.folder.refuse_changes(run_identity(job.block, encoder.module)))
        if target:
            plan.update(target=target.counts, histogram=histogram(target.train.views.tolist()), views=job.views.name)
        if target and encoder and valid:
            plan.update(attempt(lambda: _cost(job, target, encoder, preparing)) or {})
    return {"faults": list(faults), **plan}


def describe(plan: dict[str, Any]) -> str:
    lines = []
    if "target" in plan:
        lines += [
            describe_target(plan["target"]),
            f"Views, from {plan['views']}{' (a sample, scaled up)' if plan['views'] == 'silhouettes' else ''}:",
            plan["histogram"],
        ]
    if "iterations" in plan:
        lines += [
            "The {recipe} recipe takes at most {iterations:,} iterations.".format(**plan),
            f"On this {plan['device']}: about {plan['seconds'] / 60:,.1f} minutes and {plan['memory_gb']:.1f} GB.",
            f"Run folder: {plan['output']}",
        ]
    return "\n".join(
        [
            *lines,
            *(f"FAULT: {fault}" for fault in plan["faults"]),
            *([] if plan["faults"] else ["No faults."]),
        ]
    )


def _encoder(job: Job, root: Path, group: ProcessGroup) -> Encoder:
    import_opengait(root)
    model = bare_network(job.network(), job.model_cfg, job.source_dataset)
    load_strictly(model, job.source_weights, job.source_path)
    return encoder_for(model.to(group.device), model.forward, group, job.block.precision)


def _target(job: Job, group: ProcessGroup, attempt: Callable[[Callable[[], Any]], Any]) -> tuple[Target, float] | None:
    """The target, and the seconds that a run will spend on reading it and finding its views."""
    began, sequences = time.perf_counter(), job.sequences(train=True, cache=False)
    found = attempt(lambda: survey(sequences, group, job.workers))
    estimates: list[Estimate] = []
    unspent = 0.0
    if job.views.name != "silhouettes":
        estimates = job.views.views(sequences, group)
    elif found:  # Estimating them all is the run's job; a sample stands in for the rest.
        chosen = np.sort(np.random.default_rng(0).permutation(len(sequences))[:VIEW_SAMPLE])
        loaded, sampled = Sequences([sequences[at] for at in chosen], height=sequences.height), time.perf_counter()
        sample = job.views.views(loaded, group)
        unspent = (time.perf_counter() - sampled) * (len(sequences) / len(sample) - 1)
        estimates = [sample[at * len(sample) // len(sequences)] for at in range(len(sequences))]
    if not found:
        return None
    subjects = [entry.subject for entry in sequences.items]
    return make_target(sequences, found, estimates, subjects, job.block), time.perf_counter() - began + unspent


def _cost(job: Job, target: Target, encoder: Encoder, preparing: float) -> dict[str, Any]:
    """Scaled up from a timed pass over a few clips."""
    settings, train, device = job.block, target.train, encoder.group.device
    size = train.sequences.height, train.sequences.width
    dimensions = encoder.probe(*size)[0].numel()
    encoder.train(settings.freeze_batch_norm)
    recipe = RECIPES[settings.recipe](settings, train, encoder)
    stages = len(settings.curriculum)
    iterations = sum(
        recipe.steps(stage, int(len(train) * top / 100) + 1) for stage, top in enumerate(settings.curriculum)
    )

    clips = torch.rand(
        16 if device.type == "cuda" else max(2, 64 // settings.clip_frames),
        settings.clip_frames,
        *size,
        device=device,
    )
    frames = clips.shape[0] * clips.shape[1]
    kept: dict[int, int] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        encoder(clips).sum().backward()
    learning = _seconds(lambda: encoder(clips).sum().backward(), device) / frames
    with encoder.evaluating():
        embedding = _seconds(lambda: encoder(clips), device) / frames
    rows = torch.rand(TILE, dimensions, device=device)
    mining = stages * _seconds(lambda: dot(rows, rows), device) * (len(train) / TILE) ** 2

    step_frames = recipe.clips_per_pair * settings.batch_triplets * settings.clip_frames
    panel = Panel(target, encoder, settings)
    train_frames, panel_frames = (
        int(np.minimum(part.length, settings.embed_frames).sum()) for part in (train, panel.stretches)
    )
    check_frames = panel_frames + 4 * len(panel.stretches) * panel.half_clips.frames
    embedded = stages * train_frames + check_frames * (1 + max(1, stages * settings.checks_per_stage))
    weights = sum(value.numel() * value.element_size() for value in job.source_weights.values())
    cache = min(CACHE_BYTES, int(train.length.sum()) * size[0] * size[1])
    memory = (
        1.3 * sum(kept.values()) * step_frames / frames + 6 * weights + 8 * len(train) * dimensions + cache + 800 * MB
    )
    place = next(folder for folder in (job.folder.path, *job.folder.path.parents) if folder.exists())
    if not os.access(place, os.W_OK) or not place.is_dir():
        raise GoudaError(f"gouda.output: cannot write in {place}.")
    if (needed := (4 * KEEP + 6) * weights) > shutil.disk_usage(place).free:
        raise GoudaError(f"gouda.output: the checkpoints need {needed / MB:,.0f} MB, more than is free in {place}.")
    return {
        "recipe": settings.recipe,
        "iterations": iterations,
        "device": "GPU" if device.type == "cuda" else "CPU",
        "seconds": round(preparing + iterations * step_frames * learning + embedded * embedding + mining),
        "memory_gb": round(memory / 2**30, 1),
        "output": str(job.folder.path),
    }


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    times = []
    for _ in range(2):  # The first includes warming up.
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return min(times)
