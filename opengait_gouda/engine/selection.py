"""Validating checkpoints, keeping each, and saying which is chosen. All of it runs on the first rank."""

from __future__ import annotations

from typing import Any

from .callbacks import Check, ScoreCheckpoint
from .evidence import sketch
from .recipe import Recipe
from .run_folder import RunFolder
from .validation import SCORES, Validation, losses_found
from .weights import Weights, copy_weights


class Selection:
    def __init__(self, recipe: Recipe, folder: RunFolder) -> None:
        self.recipe, self.folder = recipe, folder
        settings = recipe.settings
        self.validation = Validation(recipe.embedder, settings)
        self.callback = recipe.callback()
        names = [*recipe.scores, *settings.scores]
        if settings.select_by:
            self.callback = ScoreCheckpoint(settings.select_by, settings.neighbours, settings.similar_view)
            names.append(settings.select_by)
        self.scores = {name: SCORES[name] for name in names}
        self.sketches: dict[str, Any] = {}
        self.view_biased = False
        self.refitted = 0  # The iteration that solved the chosen checkpoint again, with the held-out subjects.

    def validate(self, iteration: int) -> Check:
        validation, model = self.validation, self.recipe.model
        embeddings = self.recipe.embed_for_validation(validation.stretches, validation.index)
        if not self.callback.checks:
            self.view_biased = validation.is_view_biased(embeddings)
        scores = {name: float(score(validation, embeddings)) for name, score in self.scores.items()}
        held_out = validation.for_sc
        check = self.callback(model, iteration, embeddings[held_out], validation.stretches.views[held_out], **scores)

        drawn = sketch(embeddings[held_out])
        self.sketches.setdefault("direct", drawn)
        if self.callback.best is check:
            self.sketches["adapted"] = drawn
        self.folder.save_model(iteration, copy_weights(model), sketch=drawn)
        return check

    def adopt_refit(self, iteration: int) -> None:
        """It has seen the held-out subjects, so validation would flatter it. It stands on its parent's check."""
        self.refitted = iteration
        self.folder.save_model(iteration, copy_weights(self.recipe.model), sketch=self.sketches["adapted"])

    def chosen(self) -> tuple[int, Weights]:
        if self.refitted:
            return self.refitted, self.folder.load_weights(self.refitted)
        return self.callback.best.iteration, self.callback.weights

    def summary(self) -> dict[str, Any]:
        callback = self.callback
        source, best = callback.checks[0], callback.best
        lost = losses_found(source, best)
        refit = [f"Iteration {self.refitted} solves it again with the held-out subjects."] if self.refitted else []
        return {
            "selected_iteration": self.refitted or best.iteration,
            "reason": " ".join([*lost, callback.reason(), *refit]),
            "losses_found": lost,
            "view_biased": self.view_biased,
            "sc": {"direct": source.sc, "adapted": best.sc, "chance": self.validation.chance()},
            "checks": [self._describe(check) for check in callback.checks],
        }

    def _describe(self, check: Check) -> dict[str, Any]:
        lost = losses_found(self.callback.checks[0], check)
        verdict = {"eligible": self.callback.eligible(check), "losses_found": lost}
        return {"iteration": check.iteration, "sc": check.sc, **check.scores, **verdict}

    def state_dict(self) -> dict[str, Any]:
        return {
            "callback": self.callback.state_dict(),
            "memory": self.validation.memory,
            "sketches": self.sketches,
            "view_biased": self.view_biased,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.callback.load_state_dict(state["callback"])
        self.validation.memory = state["memory"]
        self.sketches, self.view_biased = state["sketches"], state["view_biased"]
