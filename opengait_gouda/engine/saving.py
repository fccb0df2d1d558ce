"""Writing a run into its folder, and reading it back. The state alone decides how a run goes on."""

from __future__ import annotations

import time
from typing import Any

import torch

from ..errors import GoudaError
from .evidence import gather_evidence
from .history import History, Stage
from .run_folder import BEST, EVIDENCE, SUMMARY
from .selection import Selection
from .weights import copy_weights


class Saver:
    def __init__(self, history: History, selection: Selection, optimizer: torch.optim.Optimizer, scaler: Any) -> None:
        self.history, self.selection = history, selection
        self.optimizer, self.scaler = optimizer, scaler
        self.recipe, self.folder = selection.recipe, selection.folder
        self.began_at = self.saved_at = time.monotonic()

    def save(self) -> None:
        weights, iteration = copy_weights(self.recipe.model), self.history.iteration
        if not all(value.isfinite().all() for value in weights.values()):
            raise GoudaError(f"The weights are not finite at iteration {iteration}. Lower lr.")
        state = {
            "model": weights,
            "iteration": iteration,
            "stages": [vars(stage) for stage in self.history.stages],
            "losses": self.history.losses,
            "selection": self.selection.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict() if self.scaler else {},
            "seconds": time.monotonic() - self.began_at,
        }
        self.folder.save_state(iteration, state)
        self._write_results(finished=False)

    def restore(self, state: dict[str, Any]) -> None:
        """All but the model's weights."""
        self.history.iteration, self.history.losses = state["iteration"], state["losses"]
        self.history.stages = [Stage(**stage) for stage in state["stages"]]
        if "selection" in state:
            self.selection.load_state_dict(state["selection"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scaler and state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.began_at = time.monotonic() - state["seconds"]

    def finish(self) -> str:
        """Returns the reason for the choice."""
        validation = self.selection.validation
        views = validation.stretches.views[validation.for_sc]
        self.folder.save(EVIDENCE, gather_evidence(self.recipe.target, self.history, self.selection.sketches, views))
        return self._write_results(finished=True)["reason"]

    def _write_results(self, finished: bool) -> dict[str, Any]:
        stages = self.history.stages
        summary = {
            "recipe": self.recipe.settings.recipe,
            "finished": finished,
            "seconds": round(time.monotonic() - self.began_at, 1),
            "iterations": max(self.history.iteration, self.selection.refitted),
            **self.selection.summary(),
            "target": self.recipe.target.counts,
            "stages": [{"mined": self.recipe.describe(stage.mined)[0], "end": stage.end} for stage in stages],
        }
        if stages and "person" in stages[-1].mined:
            summary["people_found"] = int(stages[-1].mined["person"].max()) + 1
        iteration, weights = self.selection.chosen()
        self.folder.save(BEST, {"model": weights, "iteration": iteration})
        self.folder.write_json(SUMMARY, summary)  # Last, so that a finished summary vouches for the other files.
        return summary
