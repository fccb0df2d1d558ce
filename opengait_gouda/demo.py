"""Adapting the bundled model, to generated walkers or to a folder, and scoring the result."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .compute.devices import best_device
from .compute.ranks import ProcessGroup
from .data.index import scan, subjects_of
from .data.partition import Partition, read_partition, split
from .data.sequences import Sequences
from .data.walkers.scenes import camera_ring
from .driver import adapt
from .engine.encoder import Encoder
from .engine.run_folder import SUMMARY, RunFolder
from .errors import GoudaError
from .evaluation.scoring import LabelledSet
from .models.bundled import pretrained
from .models.set_network import SetNetwork
from .progress import track
from .views.sources import ViewSource, default_source

PEOPLE = 100
# The paper's 1e-5 suits networks that are ten times the size and adapt for much longer.
SMALL_MODEL = {"paper": {"lr": 1e-4}, "fast": {}}
ON_CPU = {"clip_frames": 8, "frame_step": 3, "embed_frames": 16}
# Generated walks are filmed at a third of the frame rate to begin with.
GENERATED: dict[str, dict[str, float]] = {
    "paper": {"lr": 5e-4, "repeats": 3, "checks_per_stage": 2},
    "fast": {},
}


def demo(
    out: Path,
    recipe: str,
    data: Path | None,
    partition: Path | None,
    views: str | None,
    seed: int,
    log: Callable[[str], None],
) -> dict[str, Any]:
    """The run's summary, with its scores."""
    group = ProcessGroup(device=best_device())
    settings: dict[str, Any] = {
        **SMALL_MODEL.get(recipe, {}),
        **(ON_CPU if group.device.type == "cpu" else {}),
    }
    if data:
        dataset = data.resolve().name
        source = ViewSource(views or default_source(dataset), data, dataset)
        chosen = read_partition(partition) if partition else split(subjects_of(scan(data)))
        train, test = (Sequences(scan(data, subjects)) for subjects in _both(chosen))
    else:
        source = ViewSource(views or "folders")
        settings = {**ON_CPU, "frame_step": 1, **GENERATED.get(recipe, {})}
        walks = list(track(camera_ring(PEOPLE, seed), "Generating walkers", PEOPLE * 22))
        chosen = split(list(dict.fromkeys(walk.name.partition("/")[0] for walk in walks)))
        parts = ([walk for walk in walks if walk.name.partition("/")[0] in subjects] for subjects in _both(chosen))
        train, test = (Sequences([walk.frames for walk in part], [walk.name for walk in part]) for part in parts)
    log(f"Adapting on {len(chosen.train)} subjects without their labels, and scoring on {len(chosen.test)} others.")
    changed = ", ".join(f"{key} {value:g}" for key, value in settings.items())
    log(f"The {recipe} recipe, with settings and clips that suit a small model on the {group.device.type}: {changed}.")
    if data and group.device.type == "cpu":
        log("The clips are short so that a data set of CASIA-B's size takes under an hour on a CPU.")

    labelled = LabelledSet(test, group, probes=chosen.probes)
    model, original = pretrained(SetNetwork).to(group.device), pretrained(SetNetwork).to(group.device)
    direct = _embed(labelled, original, group)
    adapt(model, train, source, output=out, log=log, recipe=recipe, seed=seed, **settings)
    folder = RunFolder(out)
    labelled.compare(direct, _embed(labelled, model, group), folder)
    return folder.read_json(SUMMARY)


def _both(partition: Partition) -> tuple[list[str], list[str]]:
    if not partition.train or not partition.test:
        raise GoudaError("The demo needs some subjects to adapt on and some to score, each in a folder of their own.")
    return partition.train, partition.test


def _embed(labelled: LabelledSet, model: SetNetwork, group: ProcessGroup) -> Any:
    encoder = Encoder(model, group)
    encoder.lay_out(channels_last=True)
    return labelled.embed(encoder)
