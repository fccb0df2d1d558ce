"""Embedding many sequences. All ranks work, and the first alone holds the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import islice, starmap

import numpy as np
import torch
from torch import Tensor

from ..data.clips import Clips
from ..data.occlusions import Occlusion
from ..data.prefetch import prefetch
from ..errors import GoudaError, some
from ..files import MB
from ..progress import track
from .encoder import Encoder, Inputs
from .target import Stretches

# Frames embedded at once. A CPU is fastest while the feature maps stay in its cache.
BATCH_FRAMES = {"cpu": 192, "cuda": 2048}
SENT_TOGETHER = 32  # Batches that a rank embeds between two meetings with the others.
HALVED_BYTES = 4096 * MB  # A larger result may be stored in 16 bits, to leave room for working on it.


def embed_stretches(
    encoder: Encoder,
    stretches: Stretches,
    clips: Clips,
    description: str = "Embedding",
    occlusions: Sequence[Occlusion] | None = None,
    read: Callable[[Encoder, Inputs, int], Tensor] | None = None,
) -> Tensor:
    """Every stretch's embedding, on the CPU of rank 0. The other ranks must call this too, and get no rows.

    `read` takes something else from the model for each batch of n clips, such as its last layer's input.
    A clip too long for memory gets the mean embedding of equal parts that fit.
    """
    group = encoder.group
    fitting = _frames_that_fit(encoder, stretches)
    at_once = min(fitting, BATCH_FRAMES.get(group.device.type, BATCH_FRAMES["cpu"]))
    batches = _batches(np.minimum(stretches.length, clips.frames), at_once)

    def load(batch: np.ndarray) -> tuple[np.ndarray, list[Inputs]]:
        chosen = [clips.middle(stretches[at]) for at in batch]
        if occlusions:
            chosen = [occlusions[at].painted(clip) for at, clip in zip(batch, chosen)]
        return batch, [encoder.collate([clip[part] for clip in chosen]) for part in _parts(len(chosen[0]), fitting)]

    def embed(batch: np.ndarray, parts: list[Inputs]) -> tuple[np.ndarray, Tensor]:
        found = [read(encoder, inputs, len(batch)) if read else encoder(inputs) for inputs in parts]
        return batch, torch.stack(found).mean(0).cpu()

    mine = group.share(batches)
    results = starmap(embed, track(prefetch(load, mine, encoder.workers), description, len(mine)))
    embeddings, broken = torch.empty(0), []
    with encoder.evaluating():
        for _ in range(0, len(batches), SENT_TOGETHER * group.size):
            for theirs in group.collect(list(islice(results, SENT_TOGETHER))):
                for batch, result in theirs:
                    broken += non_finite(result, batch)
                    if group.rank == 0:
                        embeddings = embeddings if len(embeddings) else _allocate(len(stretches), result, bool(read))
                        embeddings[batch] = result.to(embeddings.dtype)
        next(results, None)  # Closes the progress bar.
    refuse_non_finite(stretches, broken)
    return embeddings


def non_finite(embeddings: Tensor, index: np.ndarray) -> list[int]:
    return index[~embeddings.flatten(1).sum(1).isfinite().cpu().numpy()].tolist()


def refuse_non_finite(stretches: Stretches, broken: list[int]) -> None:
    if broken:
        names = sorted(set(stretches.select(np.array(broken)).names))
        raise GoudaError(
            f'The model gives non-finite embeddings for {some(names)}. Lower lr, or set "precision: float32". '
            "Checkpoints written before this are intact."
        )


def _frames_that_fit(encoder: Encoder, stretches: Stretches) -> int:
    """On every rank, since they must agree on the batches."""
    per_frame = encoder.bytes_to_embed(stretches[0]) if len(stretches) else 0
    return min(encoder.group.collect(max(1, int(encoder.budget / max(1, per_frame)))))


def _parts(length: int, most: int) -> list[slice]:
    count = math.ceil(length / most)
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]


def _batches(lengths: np.ndarray, frames: int) -> list[np.ndarray]:
    """Clips of equal length share a batch. Packed end to end, temporal convolutions would read across the joins."""
    batches = []
    for length in np.unique(lengths)[::-1]:
        alike = np.flatnonzero(lengths == length)
        size = max(1, frames // length)
        batches += np.split(alike, range(size, len(alike), size))
    return batches


def _allocate(count: int, like: Tensor, may_halve: bool) -> Tensor:
    halved = may_halve and count * like[0].numel() * like.element_size() > HALVED_BYTES
    return torch.empty(count, *like.shape[1:], dtype=torch.bfloat16 if halved else like.dtype)
