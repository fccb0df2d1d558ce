"""Checkpoint callbacks: each is shown every validated model, and keeps the one that it chooses."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..method.criterion import stopping_criterion
from .weights import Weights, copy_weights

CHANCE = 0.5  # Of half retrieval.


@dataclass(frozen=True)
class Check:
    """A checkpoint, measured without identities. Higher scores are better, and a lower SC."""

    iteration: int
    sc: float
    scores: dict[str, float]


class SCCheckpoint:
    """The paper's choice: the checkpoint of lowest SC. Call it first with the source model, which is a candidate too.

    Random neighbours also give a low SC. Pass `half_retrieval=` (see `method.criterion`) to bar a collapsed model.

    Attributes:
        checks: all that it was shown, in order.
        best: the chosen one.
        weights: its state dict, on the CPU.
    """

    def __init__(self, k: int = 5, similar_view: float = 10) -> None:
        self.k, self.similar_view = k, similar_view
        self.checks: list[Check] = []
        self.weights: Weights = {}

    def __call__(
        self, model: nn.Module, iteration: int, embeddings: Tensor, views: Tensor | ArrayLike, **scores: float
    ) -> Check:
        """`embeddings` and `views` are those of the held-out sequences, under the model as it is now."""
        check = Check(iteration, stopping_criterion(embeddings, views, self.k, self.similar_view), scores)
        self.checks.append(check)
        if self.best is check:
            self.weights = copy_weights(model)
        return check

    @property
    def best(self) -> Check:
        """Ties go to the earlier checkpoint."""
        return min(filter(self.eligible, self.checks), key=lambda check: check.sc)

    def eligible(self, check: Check) -> bool:
        """A model has collapsed when it is nearer to chance than to the source at telling sequences apart."""
        if "half_retrieval" not in check.scores:
            return True
        source = self.checks[0].scores["half_retrieval"]
        return check.scores["half_retrieval"] >= min(source, (source + CHANCE) / 2)

    def reason(self) -> str:
        source, best = self.checks[0], self.best
        collapsed = sum(not self.eligible(check) for check in self.checks)
        barred = f" {collapsed} of {len(self.checks) - 1} checkpoints had collapsed; a lower lr may help."
        if best is source:
            choice = f"The source model is kept: no eligible checkpoint {self._would_have_to(source)}."
        else:
            choice = f"Iteration {best.iteration} is selected: {self._change(source, best)}."
        return choice + (barred if collapsed else "")

    def state_dict(self) -> dict[str, Any]:
        return {"checks": [asdict(check) for check in self.checks], "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.checks = [Check(**check) for check in state["checks"]]
        self.weights = state["weights"]

    def _would_have_to(self, source: Check) -> str:
        return f"has a lower SC than its {source.sc:.2f}"

    def _change(self, source: Check, best: Check) -> str:
        return f"SC went from {source.sc:.2f} to {best.sc:.2f}"


class ScoreCheckpoint(SCCheckpoint):
    """Chooses by one validation score: the latest checkpoint within `tolerance` of the highest.

    None is chosen that scores below the source. A `preferred` iteration is chosen whenever it is within the tolerance.
    """

    def __init__(
        self, score: str, k: int = 5, similar_view: float = 10, tolerance: float = 0.0, preferred: int | None = None
    ) -> None:
        super().__init__(k, similar_view)
        self.score, self.tolerance, self.preferred = score, tolerance, preferred

    @property
    def best(self) -> Check:
        eligible = list(filter(self.eligible, self.checks))
        scores = [check.scores[self.score] for check in eligible]
        least = max(scores[0], max(scores) - self.tolerance)
        tied = [check for check, score in zip(eligible, scores) if score >= least]
        return next((check for check in tied if check.iteration == self.preferred), tied[-1])

    def _would_have_to(self, source: Check) -> str:
        return f"reaches its {self.score} score of {source.scores[self.score]:.3f}"

    def _change(self, source: Check, best: Check) -> str:
        return f"the {self.score} score went from {source.scores[self.score]:.3f} to {best.scores[self.score]:.3f}"
