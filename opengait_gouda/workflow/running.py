"""Running and scoring a config: through OpenGait's main.py, or in this process where that needs no OpenGait."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import yaml

from ..command_options import CommandOptions
from ..compute.devices import best_device
from ..compute.ranks import ProcessGroup
from ..driver import adapt
from ..engine.run_folder import RunFolder
from ..errors import Stopped
from ..evaluation import scores
from ..evaluation.report import result_of
from ..evaluation.verdict import verdict, weigh
from ..plugin.config_file import read_config
from ..plugin.launch import launch
from ..plugin.outcome import has_test_set, score_test_set, scoring_of
from ..plugin.run_config import RunConfig
from ..plugin.standalone import open_model
from ..plugin.stored_config import config_of_run, resolve_config, store_config

Log = Callable[[str], None]


@dataclass(frozen=True)
class Runner:
    config: Path
    overrides: list[str]
    processes: int | None
    opengait: Path | None
    log: Log

    def run(self, phase: str, iteration: int | None = None) -> dict[str, Any]:
        """The summary or the scores; nothing for a config without a gouda block, which OpenGait runs as its own."""
        command = CommandOptions(self.overrides, os.getcwd())
        has_block = "gouda" in read_config(self.config, command)
        run_config = resolve_config(self.config, command, self.opengait) if has_block else None
        if not run_config or not run_config.bundled or (self.processes or 1) > 1:
            return launch(self.config, phase, command, self.opengait, self.processes, iteration)
        if phase == "test":
            return evaluate_run(self.config, replace(command, iteration=iteration), None, 1, self.opengait, self.log)
        return self._adapt(run_config, iteration)

    def over_seeds(self, count: int) -> list[Path]:
        """Adapt and score with the config's seed and the next ones. Returns the run folders."""
        run_config = resolve_config(self.config, CommandOptions(self.overrides, os.getcwd()), self.opengait)
        folders = []
        for seed in range(run_config.settings.seed, run_config.settings.seed + count):
            folder = run_config.folder.path.with_name(f"{run_config.folder.path.name}-seed{seed}")
            self.log(f"Seed {seed}, in {folder}")
            runner = replace(self, overrides=[*self.overrides, f"gouda.seed={seed}", f"gouda.output={folder}"])
            if "rank1" not in runner.run("train") and has_test_set(run_config):
                runner.run("test")
            folders.append(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)
        return folders

    def _adapt(self, run_config: RunConfig, iteration: int | None) -> dict[str, Any]:
        group = ProcessGroup(device=best_device())
        model = open_model(run_config, group).module
        sequences = run_config.sequences(train=True, cache=True)
        self.log(run_config.describe_input(sequences))
        settings = run_config.settings_for(sequences).model_dump(exclude_unset=True)
        running: dict[str, Any] = {
            "output": run_config.folder.path,
            "iteration": iteration,
            "workers": run_config.workers,
            "log": self.log,
        }
        try:
            adapt(model, sequences, run_config.views, **running, **settings)
        except Stopped:
            if run_config.folder.identity():
                store_config(run_config, group)
            raise
        store_config(run_config, group)
        return result_of(run_config.folder)


def evaluate_run(
    run: Path, command: CommandOptions, config: Path | None, processes: int | None, opengait: Path | None, log: Log
) -> dict[str, Any]:
    """Only several processes need main.py."""
    run_config = config_of_run(run, command, config, opengait)
    scoring_of(run_config, command).checkpoint(run_config.folder)  # A mistake need not wait for the model.
    if (processes or (1 if run_config.bundled else torch.cuda.device_count())) > 1:
        with tempfile.TemporaryDirectory() as scratch:
            resolved = Path(scratch, "config.yaml")
            resolved.write_text(yaml.safe_dump(run_config.written))
            return launch(resolved, "test", replace(command, overrides=[]), opengait, processes)
    with claimed(run_config.folder):
        encoder = open_model(run_config, ProcessGroup(device=best_device()), opengait)
        return score_test_set(run_config, encoder, command, log=log).scores


@contextmanager
def claimed(folder: RunFolder) -> Iterator[None]:
    folder.claim()
    try:
        yield
    finally:
        folder.release()


def describe(result: dict[str, Any]) -> str:
    """A finished run, or a scoring, for the terminal."""
    if "in_report" not in result:
        answers = [f"{claim} {reason}" for claim, reason in verdict(result)]
        return "\n".join([*answers, f"Model:  {result['best']}", f"Report: {result['report']}"])
    if result["in_report"]:
        where = f"Report: {result['report']}"
    else:
        where = f"The report keeps its own scores. These are in {result['filed']}"
    claim = weigh(result).claim if result["scored_iteration"] else "This checkpoint is the source model, unchanged."
    return "\n".join([scores.describe(result), claim, where])
