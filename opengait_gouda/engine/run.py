"""One adaptation, for whichever loop drives it.

A driver takes each of `batches()`, backpropagates `loss`, steps the optimizer, and calls `stepped`.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..config import Settings
from ..data.prefetch import prefetch
from ..errors import GoudaError, Stopped
from ..progress import track
from . import selection
from .encoder import Encoder, refuse_non_finite
from .evidence import examples, sketch
from .panel import Panel
from .recipe import Draw, Mined, Recipe
from .run_folder import BEST, EVIDENCE, SUMMARY, RunFolder
from .shutdown import StopSignals, on_first_rank
from .target import Target

SAVE_SECONDS = 300  # The most work that a crash can cost, mining aside.


@dataclass(frozen=True)
class Batch:
    draw: Draw
    rows: slice  # This rank's share of the draw.
    frames: Tensor  # uint8 [rows, t, h, w]


class Adaptation:
    def __init__(
        self,
        settings: Settings,
        target: Target,
        recipe: Recipe,
        optimizer: torch.optim.Optimizer,
        folder: RunFolder,
        log: Callable[[str], None],
        plot: Callable[[dict[str, float]], None] = lambda scalars: None,
        scaler: Any = None,
    ) -> None:
        self.settings, self.target, self.recipe, self.folder = settings, target, recipe, folder
        self.encoder: Encoder = recipe.encoder
        self.group, self.optimizer, self.scaler = self.encoder.group, optimizer, scaler
        self.log, self.plot = log, plot
        self.signals = StopSignals(self.group)
        self.panel = Panel(target, self.encoder, settings)
        self.source = self.encoder.weights()

        self.iteration = 0
        self.mined: list[Mined] = []
        self.stage_ends: list[int] = []
        self.checks: list[selection.Check] = []
        self.losses: dict[str, list[float]] = {}
        self.best: dict[str, Tensor] = {}
        self.sketches: dict[str, Tensor] = {}
        self._terms: dict[str, float] = {}
        self._began = self._saved = time.monotonic()

    def resume(self, iteration: int | None = None) -> None:
        """Go on from the given checkpoint, or else from the latest, if there is one."""
        iteration = iteration or max(self.folder.iterations(), default=None)
        if iteration is None:
            return
        state = self.folder.load_state(iteration)
        if state["format"] == 1:  # Its checks lack recall, so the two models that it kept are measured again.
            self._check()
            self.iteration = min(iteration, self.folder.read_json(SUMMARY)["selected_iteration"])
            if self.iteration:
                self.encoder.module.load_state_dict(state["best"])
                self._check()
        else:
            self.checks = [selection.Check(**check) for check in state["checks"]]
            self.best, self.sketches = state["best"], state["sketches"]
            self.panel.matches, self.panel.resemblances = state["matches"], state["resemblances"]
        self.encoder.module.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scaler and state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.iteration, self.losses = iteration, state["losses"]
        self.mined, self.stage_ends = state["mined"], state["stage_ends"]
        self._began = time.monotonic() - state["seconds"]
        self.log(f"Resuming from iteration {iteration}.")

    def batches(self) -> Generator[Batch, None, None]:
        """Mine each stage when it is reached."""
        self.encoder.train(self.settings.freeze_batch_norm)
        with self.signals.caught():
            if not self.checks:
                self._check()
                self._save()
            for stage in range(len(self.settings.curriculum)):
                if stage == len(self.mined):
                    self._mine(stage)
                self.signals.holding = True
                yield from self._stage(stage)
                self.signals.holding = False
            if self.checks[-1].iteration < self.iteration:
                self._check()
            self._save(finished=True)
        self.log(selection.explain(self.checks, self.settings.recipe))

    def embed(self, batch: Batch) -> Tensor:
        return self.encoder(batch.draw.augment(self.encoder.on_device(batch.frames), batch.rows))

    def loss(self, embeddings: Tensor, batch: Batch) -> tuple[Tensor, dict[str, float]]:
        """The loss of the whole batch, from this rank's embeddings, and its terms."""
        if self.group.size > 1:
            everyone = embeddings.new_zeros(len(batch.draw.index), *embeddings.shape[1:])
            everyone[batch.rows] = embeddings.detach()
            self.group.sum(everyone)[batch.rows] = embeddings
            embeddings = everyone
        terms = batch.draw.objective(embeddings)
        values = torch.stack(list(terms.values()))
        self._terms = dict(zip(terms, values.tolist()))
        if not math.isfinite(sum(self._terms.values())):
            refuse_non_finite(embeddings, self.target.train, batch.draw.index)
            raise GoudaError(f"The loss is not finite at iteration {self.iteration + 1}. Lower lr.")
        # Each rank backpropagates through its own clips only, and DDP then averages where it should add.
        return values.sum() * self.group.size, self._terms

    def stepped(self, iteration: int) -> None:
        """The checkpoint callback: measure SC and save, whenever either is due."""
        self.iteration = iteration
        for name, value in self._terms.items():
            self.losses.setdefault(name, []).append(value)
        begin, end = [0, *self.stage_ends][-2:]
        if self.recipe.retreat and iteration == end and len(self.mined) == len(self.settings.curriculum):
            self.encoder.move_toward(self.source, self.recipe.retreat)
        checks = self.settings.checks_per_stage
        due = (iteration - begin) * checks // (end - begin) > (iteration - 1 - begin) * checks // (end - begin)
        if due:
            self._check()
        stop, overdue = self.signals.agreed(time.monotonic() - self._saved > SAVE_SECONDS)
        if due or stop or overdue or iteration == end:
            self._save()
        if stop:
            raise Stopped(stop)

    def summary(self, finished: bool) -> dict[str, Any]:
        source, best = self.checks[0], selection.choose(self.checks, self.settings.recipe)
        eligible = selection.eligible(self.checks)
        return {
            "recipe": self.settings.recipe,
            "finished": finished,
            "seconds": round(time.monotonic() - self._began, 1),
            "iterations": self.iteration,
            "selected_iteration": best.iteration,
            "reason": selection.explain(self.checks, self.settings.recipe),
            "view_biased": selection.view_biased(source),
            "sc": {"direct": source.sc, "adapted": best.sc, "chance": self.panel.chance},
            "target": self.target.counts,
            "stages": [{"mined": len(m["anchor"]), "end": end} for m, end in zip(self.mined, self.stage_ends)],
            "checks": [{**asdict(c), "eligible": c in eligible} for c in self.checks],
        }

    def _mine(self, stage: int) -> None:
        mined = self.recipe.mine(stage)
        count = len(mined["anchor"])
        steps = self.recipe.steps(stage, count)
        if not steps and not stage:
            raise GoudaError(
                "There is no valid triplet: no sequence has a cross-view match and two similar-view sequences within "
                "the margin of it. Add sequences, widen similar_view, or check that the checkpoint is a trained one."
            )
        self.mined.append(mined)
        self.stage_ends.append(self.iteration + steps)
        kind = "triplets" if "negative" in mined else "pairs"
        self.log(
            f"Stage {stage + 1} of {len(self.settings.curriculum)}: {count:,} {kind}, "
            f"until iteration {self.stage_ends[-1]:,}."
        )
        self.plot({"stage": stage + 1, "mined": count})

    def _stage(self, stage: int) -> Iterator[Batch]:
        begin, end = [0, *self.stage_ends][stage : stage + 2]

        def load(iteration: int) -> Batch:
            rng = np.random.default_rng([self.settings.seed, iteration])
            draw = self.recipe.draw(stage, self.mined[stage], iteration - begin, rng)
            rows = slice(
                *(len(draw.index) * rank // self.group.size for rank in (self.group.rank, self.group.rank + 1))
            )
            take, train = self.recipe.clips.take, self.target.train
            clips = [take(train[at], start) for at, start in zip(draw.index[rows], draw.start[rows])]
            return Batch(draw, rows, self.encoder.stack(clips))

        batches = prefetch(load, range(self.iteration, end), self.encoder.workers)
        for batch in track(batches, f"Stage {stage + 1}", end - self.iteration):
            at = self.iteration
            for parameters in self.optimizer.param_groups:
                parameters["lr"] = self.recipe.learning_rate(at, self.mined[stage])
            while self.iteration == at:  # A step that fp16 scaling skipped is taken again.
                torch.manual_seed(hash((self.settings.seed, at, self.group.rank)))  # For dropout.
                yield batch

    def _check(self) -> None:
        check, embeddings = self.panel.measure(self.iteration)
        self.checks.append(check)
        source = self.checks[0]
        if selection.choose(self.checks, self.settings.recipe) is check:
            self.best = self.encoder.weights()
            self.sketches["adapted"] = sketch(embeddings)
            self.sketches.setdefault("direct", self.sketches["adapted"])
        scalars = {name: getattr(check, name) for name in ("sc", "identity", "recall", "variety")}
        line = "SC {sc:.3f}, identity {identity:.3f}, recall {recall:.3f}, variety {variety:.1f}".format(**scalars)
        passed = "" if check in selection.eligible(self.checks) else " (not eligible)"
        self.log(f"Iteration {self.iteration}: {line}{passed}")
        if check is source and not selection.view_biased(source):
            self.log(selection.explain(self.checks, self.settings.recipe))
        self.plot(scalars)

    def _save(self, finished: bool = False) -> None:
        on_first_rank(self.group, lambda: self._write(finished))
        self._saved = time.monotonic()

    def _write(self, finished: bool) -> None:
        if finished and (self.folder.path / SUMMARY).exists() and self.folder.read_json(SUMMARY)["finished"]:
            return  # Started again after its end. The summary may hold scores by now.
        weights, summary = self.encoder.weights(), self.summary(finished)
        if not all(value.isfinite().all() for value in weights.values()):
            raise GoudaError(f"The weights are not finite at iteration {self.iteration}. Lower lr.")
        state = {
            "model": weights,
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict() if self.scaler else {},
            "seconds": summary["seconds"],
            "matches": self.panel.matches,
            "resemblances": self.panel.resemblances,
            "checks": [asdict(check) for check in self.checks],
            **{
                name: getattr(self, name) for name in ("iteration", "mined", "stage_ends", "losses", "best", "sketches")
            },
        }
        # The state alone decides how a run goes on; the other files are made from it.
        self.folder.save_state(self.iteration, state)
        self.folder.save(BEST, {"model": self.best, "iteration": summary["selected_iteration"]})
        if finished:
            self.folder.save(EVIDENCE, examples(self.target, self.mined, self.sketches, self.losses))
        self.folder.write_json(SUMMARY, summary)
