"""Section 3.3's batches: every selected triplet, a number of times, with its anchor twice."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sized
from functools import lru_cache

import numpy as np
import torch
import torch.distributed as dist

from .triplets import Triplets


class GoudaSampler:
    """A batch sampler that yields a data set's indices in groups of four: a, a, p, n.

    Args:
        dataset: anything with a length, such as OpenGait's `DataSet`.
        batch_size: triplets in a batch, over all ranks.
        repeats: how often each triplet is seen before the sampler ends.
        batch_shuffle: whether each pass over the triplets has a new order, or the most confident come first.
        seed: fixes that order, on every rank alike.
    """

    def __init__(
        self, dataset: Sized, batch_size: int = 32, repeats: float = 10, batch_shuffle: bool = True, seed: int = 0
    ) -> None:
        if not isinstance(batch_size, int) or batch_size < 1:
            raise ValueError(f"GoudaSampler's batch_size is a number of triplets, such as 32, but is {batch_size!r}.")
        self.dataset, self.batch_size, self.repeats = dataset, batch_size, repeats
        self.batch_shuffle, self.seed = batch_shuffle, seed
        self._quadruples: np.ndarray | None = None
        self._stage = 0

    def set_triplets(self, triplets: Triplets, stage: int = 0) -> None:
        """Begin a stage of the curriculum, with what `select_triplets` gave for the data set's embeddings."""
        roles = (triplets.anchor, triplets.anchor, triplets.positive, triplets.negative)
        quadruples = torch.stack(roles, dim=1).cpu().numpy()
        if quadruples.max(initial=-1) >= len(self.dataset):
            raise ValueError(f"The triplets name sequence {quadruples.max()} of a data set of {len(self.dataset)}.")
        self._quadruples, self._stage = quadruples, stage

    def __len__(self) -> int:
        return math.ceil(self.repeats * len(self.quadruples) / self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        """This rank's share of each batch. A group of four stays on one rank."""
        rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        if self.batch_size < ranks:
            raise ValueError(f"GoudaSampler's batch_size is {self.batch_size}, fewer than the {ranks} processes.")
        for step in range(len(self)):
            yield self.batch(step)[rank::ranks].ravel().tolist()

    def batch(self, step: int) -> np.ndarray:
        """One step's indices over all ranks, [batch_size, 4]. The last step is filled up from a further pass."""
        count = len(self.quadruples)
        places = np.arange(step * self.batch_size, (step + 1) * self.batch_size)
        passes, rows = np.divmod(places, count)
        if self.batch_shuffle:
            orders = (_order(self.seed, self._stage, int(number), count) for number in passes)
            rows = np.array([order[row] for order, row in zip(orders, rows)])
        return self.quadruples[rows]

    @property
    def quadruples(self) -> np.ndarray:
        if self._quadruples is None:
            raise ValueError('GoudaSampler has no triplets. Call set_triplets, or add a "gouda:" block to the config.')
        return self._quadruples


@lru_cache(maxsize=4)  # Loader threads run a few steps ahead, and so into the next pass.
def _order(seed: int, stage: int, number: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, stage, number, count]).permutation(count)
