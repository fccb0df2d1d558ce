"""The processes that share a piece of work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")
_CHUNK = 2**26  # Elements sent at once, so that a large tensor need not fit on the device.


@dataclass(frozen=True)
class Team:
    """This process among the ranks of torch.distributed's default group; by default, alone."""

    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    def share(self, jobs: Sequence[T]) -> Sequence[T]:
        """The jobs that fall to this rank."""
        return jobs[self.rank :: self.size]

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum over ranks, in place. Rows that only one rank filled in arrive exactly."""
        return self._reduce(tensor, "SUM")

    def max(self, tensor: Tensor) -> Tensor:
        return self._reduce(tensor, "MAX")

    def collect(self, value: Any) -> list[Any]:
        """Every rank's value, in rank order."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def _reduce(self, tensor: Tensor, operation: str) -> Tensor:
        if self.size > 1:
            for chunk in tensor.view(-1).split(_CHUNK):
                sent = chunk.to(self.device)
                dist.all_reduce(sent, getattr(dist.ReduceOp, operation))
                chunk.copy_(sent)
        return tensor
