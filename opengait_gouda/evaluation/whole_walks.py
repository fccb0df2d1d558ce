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


def embed_whole(
    encoder: Encoder,
    sequences: Sequences,
    index: np.ndarray,
    lengths: np.ndarray,
    limit: int = MAX_FRAMES,
    description: str = "Embedding",
) -> Tensor:
    """[n, c, p] for the sequences in `index`, on rank 0. `lengths` are of all sequences.

    Only the first `limit` frames count, as with OpenGait's frames_all_limit.
    """
    stretches = whole(sequences, np.minimum(lengths, limit)).select(index)
    return torch.atleast_3d(embed_stretches(encoder, stretches, Clips(limit), description))
