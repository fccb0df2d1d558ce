"""What a run will cost in time and memory, scaled up from passes over a few clips."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..compute.devices import bytes_in_use
from ..compute.tiles import KEPT_BYTES, TILE
from ..data.sequences import CACHE_BYTES
from ..engine.embedder import OCCLUDED
from ..engine.embedding import BATCH_FRAMES, HALVED_BYTES
from ..engine.encoder import PROBE, Encoder
from ..engine.last_layer import find_last_layer
from ..engine.memory import count_pieces
from ..engine.recipe import Recipe
from ..engine.validation import Validation
from ..evaluation import cohort
from ..files import MB

# Ratios to what is measured here, from the peaks in the benchmarks' memory suite.
LEARNING_PEAK = 2.0  # To what a pass saves for its backward pass: that adds gradients of feature maps.
EMBEDDING_PEAK = 1.5  # To a pass's largest feature maps: convolutions have buffers of their own.
REPORT_BYTES = 120 * MB  # matplotlib, and the report's figures.
CUDA_BYTES = 500 * MB  # CUDA's context and kernels, on the device. A usual figure, which we have not measured.
WEIGHT_COPIES = 4  # On the host: the source, the best so far, and a state that is being written.
ADAM_COPIES = 4  # On the device: the weights, their gradients, and two moments.
STATISTICS = 18  # Matrices [width, width] of each part that solving a last layer holds at once.
DECOMPOSITIONS = 3  # Eigendecompositions of such a matrix that take as long as a stage's solves.
TIMED_CLIPS = {"cpu": 2, "cuda": 32}


@dataclass(frozen=True)
class Footprint:
    """One model on one device."""

    resident: int  # Bytes of this process with the model loaded.
    weights: int
    idle: int  # Of those, the bytes that never change, and so have one copy and no gradient.
    frame: float  # Bytes of a frame as it is read.
    to_embed: float  # Bytes of feature maps for each frame.
    to_learn: float
    seconds_to_embed: float  # For each frame.
    seconds_to_learn: float
    parts: int
    channels: int
    width: int  # Of the last layer's input.
    seconds_to_compare: float  # For each pair of sequences.
    seconds_to_decompose: float  # For all parts.


@dataclass(frozen=True)
class Memory:
    """Bytes. On a CPU, the device's are part of the host's."""

    host: float
    device: float


def measure(encoder: Encoder, sequence: object) -> Footprint:
    resident = bytes_in_use()
    device = encoder.group.device
    embeddings = torch.atleast_3d(encoder.probe(sequence))
    clips = [PROBE.take(sequence, 0)] * TIMED_CLIPS.get(device.type, 2)
    inputs, frames = encoder.collate(clips), len(clips) * PROBE.frames
    with encoder.evaluating():
        seconds_to_embed = _seconds(lambda: encoder(inputs), device) / frames
    to_learn = encoder.bytes_to_learn(inputs) / PROBE.frames
    seconds_to_learn = _seconds(lambda: encoder(inputs).sum().backward(), device) / frames if to_learn else 0.0
    encoder.module.zero_grad()

    _, channels, parts = embeddings.shape
    layer = find_last_layer(encoder, sequence)
    width = layer.read.width if layer else channels
    rows, square = torch.rand(TILE // 2, channels * parts, device=device), torch.rand(width, width)
    arrays = getattr(clips[0], "arrays", clips[:1])
    return Footprint(
        resident,
        weights=sum(value.numel() * value.element_size() for value in encoder.module.state_dict().values()),
        idle=sum(weight.nbytes for weight in encoder.idle_weights(sequence).values()),
        frame=sum(array.nbytes for array in arrays) / PROBE.frames,
        to_embed=encoder.bytes_to_embed(sequence),
        to_learn=to_learn,
        seconds_to_embed=seconds_to_embed,
        seconds_to_learn=seconds_to_learn,
        parts=parts,
        channels=channels,
        width=width,
        seconds_to_compare=_seconds(lambda: rows @ rows.T, device) / len(rows) ** 2,
        seconds_to_decompose=parts * _seconds(lambda: torch.linalg.eigh(square), torch.device("cpu")),
    )


def run_seconds(recipe: Recipe, model: Footprint, ranks: int) -> float:
    passes, steps, clips = recipe.cost()
    embedder, everyone = recipe.embedder, recipe.target.stretches
    frames = np.minimum(everyone.length, embedder.clips.frames)
    validated = Validation(embedder, recipe.settings).index
    solves = type(recipe).solve is not Recipe.solve
    checks = 1 + recipe.stages * (solves + (recipe.settings.checks_per_stage if steps else 0))
    # Each check embeds both halves of a sequence, and the whole unless a solve has done so.
    halves = np.minimum(frames[validated], 2 * embedder.training_clips.frames).sum()
    embedded = (
        passes * (frames.sum() + frames[:OCCLUDED].sum() * solves)
        + checks * (halves + frames[validated].sum() * (not solves))
        + np.minimum(everyone.length[: cohort.WALKS], cohort.FRAMES).sum()
    )
    learnt = steps * clips * embedder.training_clips.frames
    is_split = _pieces(recipe, model, ranks) > 1  # Then the forward pass is made twice.
    shared = (embedded + learnt * is_split) * model.seconds_to_embed + learnt * model.seconds_to_learn
    mining = passes * len(everyone) ** 2 * model.seconds_to_compare
    solving = solves * recipe.stages * DECOMPOSITIONS * model.seconds_to_decompose
    return float(shared / ranks + mining + solving)


def run_memory(recipe: Recipe, model: Footprint, ranks: int) -> Memory:
    encoder, everyone = recipe.embedder.encoder, recipe.target.stretches
    _, steps, clips = recipe.cost()
    piece = np.ceil(clips / ranks / max(1, _pieces(recipe, model, ranks)))
    learning = LEARNING_PEAK * piece * recipe.embedder.training_clips.frames * model.to_learn
    longest = min(everyone.length.max(), recipe.embedder.clips.frames)
    maps = max(learning, _embedding_bytes(encoder, model, longest))

    embeddings = 4 * len(everyone) * model.parts * model.channels
    features = 4 * (len(everyone) + OCCLUDED) * model.parts * model.width
    features = features // 2 if features > HALVED_BYTES else features
    statistics = 4 * STATISTICS * model.parts * model.width**2
    searched = min(embeddings, KEPT_BYTES)
    if type(recipe).solve is Recipe.solve:
        mining = max(features, embeddings) + searched
    else:
        mining = features + statistics + searched
    frames = min(CACHE_BYTES, everyone.length.sum() * model.frame)
    changing = model.weights - model.idle
    each_rank = model.resident + model.idle + WEIGHT_COPIES * changing + frames
    on_device = model.idle + (ADAM_COPIES if steps else 1) * changing + maps
    if encoder.group.device.type == "cuda":
        return Memory(ranks * each_rank + mining + REPORT_BYTES, CUDA_BYTES + max(on_device, searched))
    # Mining and learning take turns, and each reuses what the other has freed.
    return Memory(each_rank + max(on_device, mining) + REPORT_BYTES, on_device)


def scoring_memory(encoder: Encoder, model: Footprint, lengths: np.ndarray, limit: int, ranks: int) -> Memory:
    maps = _embedding_bytes(encoder, model, min(lengths.max(), limit)) * (2 if encoder.bfloat16 else 1)
    embeddings = 4 * len(lengths) * model.parts * model.channels
    compared = min(embeddings, KEPT_BYTES)
    each_rank = model.resident + 2 * model.weights + min(CACHE_BYTES, lengths.sum() * model.frame)
    if encoder.group.device.type == "cuda":
        on_device = CUDA_BYTES + model.weights + max(maps, compared)
        return Memory(ranks * each_rank + embeddings + REPORT_BYTES, on_device)
    return Memory(each_rank + embeddings + max(maps, compared) + REPORT_BYTES, model.weights + maps)


def _pieces(recipe: Recipe, model: Footprint, ranks: int) -> int:
    clip = recipe.embedder.training_clips.frames * model.to_learn
    return count_pieces(recipe.cost()[2] // ranks, clip, recipe.embedder.encoder.budget)


def _embedding_bytes(encoder: Encoder, model: Footprint, longest: int) -> float:
    frames = max(longest, BATCH_FRAMES.get(encoder.group.device.type, BATCH_FRAMES["cpu"]))
    return EMBEDDING_PEAK * min(frames * model.to_embed, encoder.budget)


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    times = []
    for _ in range(2):  # The first includes warming up.
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return min(times)
