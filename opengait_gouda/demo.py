"""Adapting the bundled model, to generated walkers or to a folder, and scoring the result."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .compute.devices import best_device
from .compute.ranks import ProcessGroup
from .data.partition import Partition, default_partition, read_partition
from .data.sequences import Sequences, open_sequences
from .data.walkers.scenes import camera_ring
from .driver import adapt
from .engine.encoder import Encoder
from .engine.run_folder import RunFolder
from .engine.weights import copy_weights
from .errors import GoudaError
from .evaluation.labelled_set import AdaptedOn, Origin, labelled_set
from .evaluation.report import result_of
from .evaluation.scoring import Scoring, score_run
from .models.bundled import pretrained
from .models.wide_network import WideNetwork
from .progress import track
from .recipes import parse_settings
from .views.sources import ViewSource, default_source

PEOPLE = 100
WALKS_EACH = 22  # Twice past a ring of eleven cameras.


def demo(
    out: Path | None,
    recipe: str | None,
    data: Path | None,
    partition: Path | None,
    views: str | None,
    seed: int,
    log: Callable[[str], None],
) -> dict[str, Any]:
    """The run's summary, with its scores."""
    defaults = parse_settings({"recipe": recipe})
    dataset = data.resolve().name if data else "walkers"
    named = [dataset, defaults.recipe, *([Path(views).stem] if views else []), f"seed{seed}"]
    folder = RunFolder(out or Path("gouda-demo", "-".join(named)))
    source = ViewSource(views or (default_source(dataset) if data else "folders"), data, dataset)
    sequences = open_sequences(data) if data else _generated(seed)
    chosen = read_partition(partition) if partition else default_partition(sequences)
    train, test = _split(sequences, chosen)
    people = [len(set(part.subjects)) for part in (train, test)]
    log("Adapting on {} subjects without their labels, and scoring on {} others.".format(*people))
    settings = {**defaults.small_model, **({} if data else defaults.generated_walkers)}
    if settings:
        changed = ", ".join(f"{key} {value:g}" for key, value in settings.items())
        log(f"The {defaults.recipe} recipe, with settings that suit the demo: {changed}.")

    group = ProcessGroup(device=best_device())
    test_views = source if source.name == "folders" else ViewSource("silhouettes")
    labelled = labelled_set(test, group, Origin(data, dataset if data else "OUMVLP", test_views, chosen), AdaptedOn())
    model = pretrained(WideNetwork).to(group.device)
    original = copy_weights(model)
    adapt(model, train, source, output=folder.path, log=log, recipe=defaults.recipe, seed=seed, **settings)
    encoder = Encoder(model, group)
    encoder.probe(test[int(labelled.kept[0])])
    scores = score_run(folder, labelled, encoder, original, Scoring()).scores
    return {**result_of(folder), **scores}


def _generated(seed: int) -> Sequences:
    walks = list(track(camera_ring(PEOPLE, seed), "Generating walkers", PEOPLE * WALKS_EACH))
    return Sequences([walk.frames for walk in walks], [walk.name for walk in walks])


def _split(sequences: Sequences, partition: Partition) -> tuple[Sequences, Sequences]:
    """Each part in the partition's order, which decides who is held out."""
    parts = []
    for subjects in (partition.train, partition.test):
        place = {subject: at for at, subject in enumerate(subjects)}
        index = [at for at, subject in enumerate(sequences.subjects) if subject in place]
        if not index:
            raise GoudaError(
                "The demo needs some subjects to adapt on and some to score, each in a folder of their own. "
                f"{sequences.advice}".strip()
            )
        part = sequences.select(sorted(index, key=lambda at: place[sequences.subjects[at]]))
        part.missing = sorted(set(subjects) - set(part.subjects))
        parts.append(part)
    return parts[0], parts[1]
