"""One adaptation, for whichever loop drives it.

A driver takes each of `batches()`, backpropagates `loss`, steps `optimizer`, and calls `stepped`.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import torch
from torch import Tensor

from ..errors import GoudaError, Stopped
from .batches import Batch, stage_batches
from .embedding import non_finite, refuse_non_finite
from .history import History, Stage
from .recipe import Mined, Recipe
from .run_folder import RunFolder
from .saving import Saver
from .selection import Selection
from .shutdown import StopSignals

SAVE_SECONDS = 300  # The most work that a crash can cost, mining aside.
Plot = Callable[[dict[str, float]], None]


class Adaptation:
    def __init__(self, recipe: Recipe, folder: RunFolder, plot: Plot | None, scaler: Any) -> None:
        self.recipe, self.folder = recipe, folder
        self.settings, self.log, self.plot = recipe.settings, recipe.log, plot or (lambda scalars: None)
        self.embedder, self.encoder = recipe.embedder, recipe.embedder.encoder
        self.group = self.encoder.group
        self.optimizer = recipe.optimizer()
        self.history = History()
        self.selection = Selection(recipe, folder)
        self.saver = Saver(self.history, self.selection, self.optimizer, scaler)
        self.signals = StopSignals(self.group)
        self._validated: int | None = None  # The last iteration that was.
        self._terms: dict[str, float] = {}

    @property
    def iteration(self) -> int:
        return self.history.iteration

    def resume(self, iteration: int | None = None) -> None:
        """Go on from the given state, or else from the latest. Nothing later is lost: it is set aside."""
        finished, stored = self.group.on_first(lambda: (self.folder.finished, self.folder.iterations()))
        if iteration is None and (finished or not stored):
            return
        iteration = stored[-1] if iteration is None else iteration
        state = self.folder.load_state(iteration)
        self.group.collect(None)  # Every rank has read what the first may now move.
        if iteration < stored[-1] and (aside := self.group.on_first(lambda: self.folder.set_aside(iteration))):
            self.log(f"What came after iteration {iteration} is now in {aside}.")
        if "unvalidated" in state:
            self._validate()  # The source.
            for earlier, weights in state["unvalidated"].items():
                self.history.iteration = earlier
                self._load(weights)
                self._validate()
        self._load(state["model"])
        self.saver.restore(state)
        self._validated = self.group.on_first(lambda: self.selection.callback.checks[-1].iteration)
        self.log(f"Resuming from iteration {iteration}.")

    def batches(self) -> Generator[Batch, None, None]:
        """Mine each stage when it is reached. A recipe without gradients yields nothing."""
        if self.group.on_first(lambda: self.folder.finished):
            self.log(f"The run in {self.folder.path} has finished, and is left as it is.")
            return
        self.encoder.train(self.settings.freeze_batch_norm)
        with self.signals.caught():
            if self._validated is None:
                self._validate()
                self._save()
            for number in range(self.recipe.stages):
                if number == len(self.history.stages):
                    self._begin_stage(number)
                self.signals.holding = True
                yield from self._train(number)
                self.signals.holding = False
            self._finish()

    def embed(self, batch: Batch) -> Tensor:
        return self.encoder(batch.inputs)

    def loss(self, embeddings: Tensor, batch: Batch) -> tuple[Tensor, dict[str, float]]:
        """The loss of the whole batch, from this rank's embeddings, and its terms."""
        embeddings = self.gathered(embeddings, batch)
        loss, terms = self.recipe.loss(embeddings, batch.plan)
        # Each rank backpropagates through its own clips only, and DDP then averages where it should add.
        return loss * self.group.size, self.note_loss(loss, terms, embeddings, batch)

    def gathered(self, embeddings: Tensor, batch: Batch) -> Tensor:
        """All ranks' embeddings. Only this rank's carry a gradient."""
        if self.group.size == 1:
            return embeddings
        everyone = embeddings.new_zeros(len(batch.plan.index), *embeddings.shape[1:])
        everyone[batch.rows] = embeddings.detach()
        self.group.sum(everyone)
        everyone[batch.rows] = embeddings
        return everyone

    def note_loss(self, loss: Tensor, terms: dict[str, Tensor], embeddings: Tensor, batch: Batch) -> dict[str, float]:
        """Keep the terms for the report, and stop unless the loss is finite. This is the step's wait for the device."""
        total, *values = torch.stack([loss.detach(), *terms.values()]).tolist()
        if not math.isfinite(total):
            refuse_non_finite(self.recipe.train, non_finite(embeddings, batch.plan.index))
            raise GoudaError(f"The loss is not finite at iteration {self.iteration + 1}. Lower lr.")
        self._terms = dict(zip(terms, values))
        return self._terms

    def stepped(self) -> None:
        """Validate and save, whenever either is due."""
        self.history.iteration += 1
        self.embedder.forget()
        for name, value in self._terms.items():
            self.history.losses.setdefault(name, []).append(value)
        stage = self.history.stages[-1]
        due = stage.is_check_due(self.iteration, self.settings.checks_per_stage)
        if due:
            self._validate()
        stop, overdue = self.signals.agreed(time.monotonic() - self.saver.saved_at > SAVE_SECONDS)
        if due or stop or overdue or self.iteration == stage.end:
            self._save()
        if stop:
            raise Stopped(stop)

    def _begin_stage(self, number: int) -> None:
        self.recipe.earlier = [stage.mined for stage in self.history.stages]

        def mine_and_solve() -> tuple[Mined, bool]:
            mined = self.recipe.mine(number)
            return mined, self.recipe.solve(number, mined)

        mined, solved = self.embedder.lead(mine_and_solve)
        self.history.iteration += solved
        stage = Stage(mined, solved, self.iteration, self.iteration + self.recipe.steps(number, mined))
        self.history.stages.append(stage)
        count, kind = self.recipe.describe(mined)
        self.log(f"Stage {number + 1} of {self.recipe.stages}: {count:,} {kind}, until iteration {stage.end:,}.")
        self.plot({"stage": number + 1, "mined": count})
        if solved:
            self._validate()
            self._save()

    def _train(self, number: int) -> Iterator[Batch]:
        stage = self.history.stages[number]
        for batch in stage_batches(self.recipe, number, stage, self.iteration):
            iteration = self.iteration
            rates = self.recipe.learning_rates(number, stage.mined, iteration - stage.start)
            for parameters, rate in zip(self.optimizer.param_groups, rates):
                parameters["lr"] = rate
            while self.iteration == iteration:  # A step that fp16 scaling skipped is taken again.
                torch.manual_seed(hash((self.settings.seed, iteration, self.group.rank)))  # For dropout.
                yield batch
                self.encoder.module.zero_grad()  # Also where the optimizer has no say.

    def _validate(self) -> None:
        check = self.embedder.lead(lambda: self.selection.validate(self.iteration))
        self._validated = self.iteration
        scores = "".join(f", {name} {value:.3f}" for name, value in check.scores.items())
        self.log(f"Iteration {self.iteration}: SC {check.sc:.3f}{scores}")
        self.plot({"sc": check.sc, **check.scores})

    def _finish(self) -> None:
        if self._validated != self.iteration:
            self._validate()
        self._save()
        self.embedder.lead(self._refit)
        self.log(self.group.on_first(self.saver.finish))

    def _refit(self) -> None:
        """The held-out subjects have done their work, and may now join a chosen checkpoint's solve."""
        callback = self.selection.callback
        self.recipe.earlier = [stage.mined for stage in self.history.stages]
        for number, stage in enumerate(self.history.stages):
            if stage.solved and stage.start == callback.best.iteration:
                if stage.start != self.iteration:
                    self._load(callback.weights)
                if self.recipe.refit(number, stage.mined):
                    self.selection.adopt_refit(self.iteration + 1)

    def _load(self, weights: dict[str, Tensor]) -> None:
        self.encoder.module.load_state_dict(weights)
        self.embedder.forget()

    def _save(self) -> None:
        self.group.on_first(self.saver.save)
        self.saver.saved_at = time.monotonic()
