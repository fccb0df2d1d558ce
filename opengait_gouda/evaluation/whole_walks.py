"""Embedding sequences whole, as scoring, `embed` and `match` all do."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..data.clips import Clips
from ..data.masks import MAX_FRAMES
from ..data.sequences import Sequences
from ..engine.embedding import embed_stretches
from ..engine.encoder import Encoder
from ..engine.target import whole
from .distances import in_tiles

OVERWRITTEN_AT_ONCE = 4096  # Sequences: 260 MB at GaitSet's size.


def embed_whole(
    encoder: Encoder,
    sequences: Sequences,
    index: np.ndarray,
    lengths: np.ndarray,
    limit: int = MAX_FRAMES,
    description: str = "Embedding",
    into: Tensor | None = None,
) -> Tensor:
    """[n, c, p] for the sequences in `index`, on rank 0. `lengths` are of all sequences.

    Only the first `limit` frames count, as with OpenGait's frames_all_limit. `into` is an earlier result
    to overwrite: freeing that would not do, since the allocator may keep its pages and still ask for new ones.
    """
    stretches = whole(sequences, np.minimum(lengths, limit)).select(index)
    if into is None:
        return torch.atleast_3d(embed_stretches(encoder, stretches, Clips(limit), description))
    parts = in_tiles(np.arange(len(index)), OVERWRITTEN_AT_ONCE)
    for number, part in enumerate(parts, start=1):
        title = f"{description} ({number} of {len(parts)})" if len(parts) > 1 else description
        embeddings = embed_stretches(encoder, stretches.select(part), Clips(limit), title)
        if encoder.group.rank == 0:
            into[part] = torch.atleast_3d(embeddings)
    return into
