"""The config in a run folder, with which the run is used after it has been moved."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import yaml

from ..command_options import CommandOptions
from ..compute.ranks import ProcessGroup
from ..engine.run_folder import BEST, IDENTITY, RunFolder
from ..errors import GoudaError
from ..evaluation.labelled_set import AdaptedOn
from ..files import write_atomic
from ..models.bundled import DEFAULT, GAIT_NETWORKS, weights_path
from ..views.sources import SOURCES
from .checkout import NoCheckout, find_checkout
from .checkpoints import read_weights
from .config_file import INPUT_PATHS, apply_overrides, locate, read_config
from .run_config import RunConfig
from .standalone import inside

CONFIG, PARTITION, ADAPTED_BEFORE = "run-config.yaml", "run-partition.json", "adapted-before.json"


def bundled_config(model: str = DEFAULT) -> dict[str, Any]:
    return {
        "data_cfg": {"dataset_name": "", "dataset_root": ""},
        "model_cfg": {"model": model},
        "gouda": {"source_checkpoint": str(weights_path(GAIT_NETWORKS[model]))},
    }


def store_config(run_config: RunConfig, group: ProcessGroup) -> None:
    """Record the config, its partition, and whom the source was itself adapted on."""

    def store() -> None:
        folder = run_config.folder
        write_atomic(folder.path / PARTITION, run_config.partition.dumps())
        write_atomic(folder.path / CONFIG, yaml.safe_dump(_resolved(run_config), sort_keys=False, allow_unicode=True))
        if earlier := run_holding(run_config.source_path):
            seen = adapted_on(earlier)
            folder.write_json(ADAPTED_BEFORE, {"subjects": sorted(seen.subjects), "checksums": sorted(seen.checksums)})

    group.on_first(store)


def adapted_on(folder: RunFolder) -> AdaptedOn:
    """Whom the run's model has seen, in this run and in those that it went on from."""
    before = folder.read_json(ADAPTED_BEFORE) if folder.has(ADAPTED_BEFORE) else {"subjects": [], "checksums": []}
    return AdaptedOn(
        frozenset({*folder.adapted_on(), *before["subjects"]}),
        frozenset({*folder.adapted_checksums(), *before["checksums"]}),
    )


def run_holding(checkpoint: Path) -> RunFolder | None:
    """The run whose best.pt or kept checkpoint this is."""
    place = checkpoint.parent.parent if checkpoint.parent.name == "checkpoints" else checkpoint.parent
    is_a_runs = checkpoint.name == BEST or place != checkpoint.parent
    return RunFolder(place) if is_a_runs and (place / IDENTITY).is_file() else None


def resolve_config(config: Path, command: CommandOptions, opengait: Path | None) -> RunConfig:
    """This config as main.py would resolve it, with absolute paths."""
    config = config.expanduser().absolute()
    written = read_config(config, command)
    if "gouda" not in written:
        raise GoudaError(f'{config} has no "gouda:" block, so there is no adapted model. "gouda init" writes one.')
    with _as_main_py_sees_paths(opengait):
        return RunConfig(_resolved(RunConfig(written, config)), config)


def config_of_run(run: Path, command: CommandOptions, config: Path | None, opengait: Path | None) -> RunConfig:
    """The config of a run, from its folder or its YAML. What the folder holds takes the place of the originals."""
    run = run.expanduser().absolute()
    if run.is_file() and run.suffix == ".pt":
        raise GoudaError(f'{run} is a checkpoint. Give its run folder; "gouda keep" chooses among the checkpoints.')
    if run.is_file():
        run_config = resolve_config(run, command, opengait)
        return _with_own_source(run_config.written, run_config.folder, run_config.config)
    folder = RunFolder(run)
    if not folder.has(IDENTITY):
        raise GoudaError(f"{run} is not a run folder: it has no {IDENTITY}.")
    if config:
        return _with_own_source(resolve_config(config, command, opengait).written, folder, config)
    written = _stored(folder) if folder.has(CONFIG) else _of_bundled_model(folder)
    apply_overrides(written, command)
    return _with_own_source(written, folder, run / CONFIG)


def with_checkpoint(run_config: RunConfig, checkpoint: Path) -> RunConfig:
    return RunConfig(
        {**run_config.written, "gouda": {**run_config.written["gouda"], "source_checkpoint": str(checkpoint)}},
        run_config.config,
    )


def kept_checkpoint(folder: RunFolder, iteration: int) -> Path | None:
    return next(folder.path.glob(f"checkpoints/model-{iteration:05d}.pt"), None)


def _with_own_source(written: dict[str, Any], folder: RunFolder, config: Path) -> RunConfig:
    run_config = RunConfig({**written, "gouda": {**written["gouda"], "output": str(folder.path)}}, config)
    source = kept_checkpoint(folder, 0)
    return with_checkpoint(run_config, source) if source else run_config


def _stored(folder: RunFolder) -> dict[str, Any]:
    """Inputs are looked for where they were, and else where they would be had they moved with the run."""
    written = read_config(folder.path / CONFIG)
    was_in = written["gouda"]["output"]
    for section, key in _inputs(written):
        if os.path.isabs(section[key]) and not os.path.exists(section[key]):
            moved = os.path.normpath(folder.path / os.path.relpath(section[key], was_in))
            section[key] = moved if os.path.exists(moved) else section[key]
    written["data_cfg"]["dataset_partition"] = str(folder.path / PARTITION)
    return written


def _of_bundled_model(folder: RunFolder) -> dict[str, Any]:
    """Runs of `adapt` and of earlier releases have no config, but a bundled model is known by its layers."""
    weights = read_weights(folder.path / BEST)
    for name, network in GAIT_NETWORKS.items():
        if weights.keys() == network().state_dict().keys():
            return bundled_config(name)
    raise GoudaError(
        f"{folder.path} does not hold its config. Give the one that made it, with --config. "
        'If adapt() made it, load the "model" of its best.pt into your own module, and call embed() on that.'
    )


def _resolved(run_config: RunConfig) -> dict[str, Any]:
    """The config with absolute paths. One that leads nowhere stays, to be named if it is ever needed."""
    written = copy.deepcopy(run_config.written)
    written["data_cfg"]["dataset_partition"] = (
        written["data_cfg"].get("dataset_partition") or run_config.default_partition
    )
    for section, key in _inputs(written):
        with suppress(GoudaError):
            section[key] = str(locate(section[key], run_config.config, key))
    written["gouda"]["output"] = str(run_config.folder.path)
    return written


def _inputs(written: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    for section in (written.get(name) or {} for name in ("data_cfg", "gouda", "body_shape")):
        for key in INPUT_PATHS:
            value = section.get(key)
            if value and isinstance(value, str) and not (key == "views" and value in SOURCES):
                yield section, key


def _as_main_py_sees_paths(opengait: Path | None) -> AbstractContextManager[None]:
    """It runs in the checkout. With none, which the bundled model allows, relative paths start here."""
    try:
        return inside(find_checkout(opengait))
    except NoCheckout:
        return nullcontext()
