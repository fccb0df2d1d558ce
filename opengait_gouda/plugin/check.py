"""Everything that would stop or spoil a run, and what the run will cost."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from ..command_options import CommandOptions
from ..compute.devices import best_device
from ..compute.ranks import ProcessGroup
from ..config import Locations, Settings
from ..data.contact_sheet import ROWS, contact_sheet
from ..data.masks import spread
from ..data.sequences import Sequences
from ..data.survey import Survey, survey
from ..engine.assembly import check_identity
from ..engine.embedder import Embedder
from ..engine.encoder import Encoder
from ..engine.recipe import Recipe
from ..engine.run_folder import KEEP
from ..engine.target import Target, make_target
from ..errors import GoudaError
from ..files import MB, write_atomic
from ..progress import track
from ..recipes import RECIPES, parse_block, parse_settings
from ..views.estimate import Estimate, histogram
from . import forecast
from .checkout import NoCheckout, find_checkout
from .config_file import read_config
from .outcome import frame_limit
from .run_config import RunConfig
from .standalone import inside, open_model

T = TypeVar("T")
VIEW_SAMPLE = 300  # Sequences whose views stand in for all. Estimating the rest is left to the run.
PICTURED = 8  # Tracks that are left out, at the end of the contact sheet.
GB = 1024 * MB


def check_config(config: Path, command: CommandOptions, opengait: Path | None) -> dict[str, Any]:
    """The faults, and as much of the plan as they leave. It writes a contact sheet beside the config, and no more."""
    config = config.absolute()
    written = read_config(config, command)
    if "gouda" not in written:
        raise GoudaError(f'{config} has no "gouda:" block. "gouda init" writes a config that has one.')
    check = _Check(RunConfig(written, config), opengait and opengait.absolute())
    with ExitStack() as stack:
        with suppress(NoCheckout):  # The bundled model needs none, and any other will say so.
            check.opengait = find_checkout(check.opengait)
            stack.enter_context(inside(check.opengait))
        check.everything()
    return {"faults": list(check.faults), **check.plan}


class _Check:
    def __init__(self, run_config: RunConfig, opengait: Path | None) -> None:
        self.run_config, self.opengait = run_config, opengait
        self.group = ProcessGroup(device=best_device())
        self.ranks = max(1, torch.cuda.device_count())
        self.faults: dict[str, None] = {}
        self.plan: dict[str, Any] = {}
        self.preparing = 0.0  # The seconds that a run will spend on reading the target and finding its views.

    def attempt(self, step: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return step(*arguments)
        except GoudaError as fault:
            self.faults[str(fault)] = None
            return None

    def everything(self) -> None:
        run_config = self.run_config
        valid = self.attempt(getattr, run_config, "block")
        if not valid:
            run_config.block = _usable_part(run_config)
        for part in ("root", "partition", "workers", "source_weights", "views"):
            self.attempt(getattr, run_config, part)
        self.attempt(run_config.folder.refuse_foreign)
        encoder = self.attempt(open_model, run_config, self.group, self.opengait, run_config.settings.precision)
        target = self.attempt(self._target)
        test_lengths = self.attempt(self._test_lengths)
        if not (valid and encoder and target):
            return
        settings = run_config.settings_for(target.train.sequences)
        self.attempt(check_identity, settings, encoder, run_config.folder)
        self.attempt(_refuse_unwritable, run_config)
        self.attempt(self._forecast, settings, target, encoder, test_lengths)

    def _target(self) -> Target:
        run_config, began = self.run_config, time.perf_counter()
        sequences = run_config.sequences(train=True, cache=False)
        self.plan.update(layout=sequences.describe(), input=run_config.describe_input(sequences))
        found = None
        try:
            found = survey(sequences, self.group, run_config.workers, judge=run_config.settings.judge_tracks)
        finally:  # Most of all where the tracks are mostly bad.
            self._picture(sequences, found)
        left_out = {sequences.names[at]: cause for at, cause in found.left_out.items()}
        self.plan.update(notes=found.notes, left_out=left_out)
        target = make_target(sequences, found, self._views(sequences, found), sequences.subjects, run_config.settings)
        self.preparing += time.perf_counter() - began
        self.plan.update(
            target=target.counts, histogram=histogram(target.train.views.tolist()), views=run_config.views.name
        )
        return target

    def _picture(self, sequences: Sequences, found: Survey | None) -> None:
        kept = found.kept if found else range(len(sequences))
        causes = dict(list(found.left_out.items())[:PICTURED]) if found else {}
        captions = {at: f"LEFT OUT, {cause}" for at, cause in causes.items()}
        shown = [kept[at] for at in spread(len(kept), ROWS)]
        path = self.run_config.config.with_suffix(".contact-sheet.png")
        with suppress(GoudaError, OSError):  # A config may lie in a folder that is not the user's to write in.
            write_atomic(path, contact_sheet(sequences, [*shown, *captions], captions))
            self.plan["contact_sheet"] = str(path)

    def _views(self, sequences: Sequences, found: Survey) -> list[Estimate]:
        source, count = self.run_config.views, len(sequences)
        if source.name != "silhouettes" or len(found.kept) <= VIEW_SAMPLE:
            return source.views(sequences, self.group, skip=found.left_out)
        began = time.perf_counter()
        chosen = np.sort(np.random.default_rng(0).permutation(found.kept)[:VIEW_SAMPLE])
        sample = source.views(sequences.select(chosen.tolist()), self.group)
        self.preparing += (time.perf_counter() - began) * (count / len(sample) - 1) / self.ranks
        self.plan["views_sampled"] = True
        return [sample[at * len(sample) // count] for at in range(count)]

    def _test_lengths(self) -> np.ndarray | None:
        run_config = self.run_config
        if not (run_config.locations.test_data or run_config.partition.test):
            return None
        found = survey(run_config.sequences(train=False, cache=False), self.group, run_config.workers, judge=False)
        self.plan["test_notes"] = found.notes
        return found.lengths

    def _forecast(self, settings: Settings, target: Target, encoder: Encoder, test_lengths: np.ndarray | None) -> None:
        def made(chosen: Settings) -> Recipe:
            return RECIPES[chosen.recipe](chosen, Embedder(encoder, target, chosen), lambda line: None)

        # Alone in a bar, since a full-size model takes a while on a CPU.
        (model,) = (forecast.measure(encoder, target.train[at]) for at in track([0], "Timing the model", 1))
        recipe = made(settings)
        seconds = {settings.recipe: forecast.run_seconds(recipe, model, self.ranks)}
        shared = settings.model_dump(include=settings.model_fields_set & Settings.model_fields.keys())
        for name in RECIPES.keys() - seconds.keys():
            with suppress(GoudaError):  # That recipe cannot take this target.
                other = made(parse_settings({**shared, "recipe": name}))
                seconds[name] = forecast.run_seconds(other, model, self.ranks)
        quickest_first = sorted(seconds, key=lambda name: seconds[name])

        memory = {"run": forecast.run_memory(recipe, model, self.ranks)}
        if test_lengths is not None:
            limit = frame_limit(self.run_config)
            memory["evaluate"] = forecast.scoring_memory(encoder, model, test_lengths, limit, self.ranks)
        self.plan.update(
            recipe=settings.recipe,
            iterations=recipe.cost()[1] + recipe.stages * (type(recipe).solve is not Recipe.solve),
            device="GPU" if self.group.device.type == "cuda" else "CPU",
            ranks=self.ranks,
            seconds=round(self.preparing + seconds[settings.recipe]),
            recipe_seconds={name: round(self.preparing + seconds[name]) for name in quickest_first},
            memory_gb=round(memory["run"].host / GB, 1),
            memory={
                command: {"host_gb": round(float(need.host) / GB, 2), "device_gb": round(float(need.device) / GB, 2)}
                for command, need in memory.items()
            },
            output=str(self.run_config.folder.path),
        )


def _usable_part(run_config: RunConfig) -> tuple[Settings, Locations]:
    """The block's paths with default settings, so that a check can go on past a bad value."""
    given = run_config.written["gouda"] if isinstance(run_config.written["gouda"], dict) else {}
    paths = {key: given[key] for key in Locations.model_fields if isinstance(given.get(key), str)}
    return parse_block({"source_checkpoint": "checkpoint", **paths})


def _refuse_unwritable(run_config: RunConfig) -> None:
    place = next(folder for folder in (run_config.folder.path, *run_config.folder.path.parents) if folder.exists())
    if not os.access(place, os.W_OK) or not place.is_dir():
        raise GoudaError(f"gouda.output: cannot write in {place}.")
    weights = sum(value.numel() * value.element_size() for value in run_config.source_weights.values())
    states = (KEEP + 1) * forecast.ADAM_COPIES  # One more while the oldest is replaced.
    stages = len(getattr(run_config.settings, "curriculum", ())) + 1
    needed = (states + 2 + stages * max(2, run_config.settings.checks_per_stage)) * weights
    if needed > shutil.disk_usage(place).free:
        raise GoudaError(f"gouda.output: the checkpoints need {needed / MB:,.0f} MB, more than is free in {place}.")
