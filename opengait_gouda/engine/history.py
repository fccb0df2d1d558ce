"""What a run has done so far."""

from __future__ import annotations

from dataclasses import dataclass, field

from .recipe import Mined


@dataclass(frozen=True)
class Stage:
    mined: Mined
    solved: bool  # If so, iteration `start` is the solved model.
    start: int  # The iteration before its first gradient step.
    end: int

    def is_check_due(self, iteration: int, checks: int) -> bool:
        """Whether this step completes another of `checks` equal shares of the stage."""
        done, steps = iteration - self.start, self.end - self.start
        return done * checks // steps > (done - 1) * checks // steps


@dataclass
class History:
    iteration: int = 0  # Updates of the weights: gradient steps and solves.
    stages: list[Stage] = field(default_factory=list)
    losses: dict[str, list[float]] = field(default_factory=dict)  # Each term, at each gradient step.
