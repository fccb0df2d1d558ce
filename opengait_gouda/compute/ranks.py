"""The processes that share a piece of work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ..errors import GoudaError

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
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

    def broadcast(self, value: T) -> T:
        """The first rank's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def on_first(self, action: Callable[[], T]) -> T:
        """Run the action on rank 0, and give every rank its result or its fault."""
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = action()
            except GoudaError as fault:
                outcome = fault
        outcome = self.broadcast(outcome)
        if isinstance(outcome, GoudaError):
            raise outcome
        return outcome

    def _reduce(self, tensor: Tensor, operation: str) -> Tensor:
        if self.size > 1:
            sent = tensor.to(self.device)
            dist.all_reduce(sent, getattr(dist.ReduceOp, operation))
            tensor.copy_(sent)
        return tensor
