"""Putting a run together, for either driver: from sequences and a model to a run that is ready to start or resume."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..config import Settings
from ..data.sequences import Sequences
from ..data.survey import Survey, survey, write_left_out
from ..errors import GoudaError
from ..views.estimate import Estimate, histogram
from ..views.sources import ViewSource
from ..views.table import doubted, read_table, write_table
from .embedder import Embedder
from .encoder import Encoder
from .recipe import Recipe
from .run import Adaptation, Plot
from .run_folder import ADAPTED_ON, DATA, IDENTITY, LEFT_OUT, SOURCE_CHECKSUM, RunFolder
from .shutdown import StopSignals
from .target import describe_target, make_target
from .weights import checksum, digest

Log = Callable[[str], None]


def assemble(
    recipe_class: type[Recipe],
    settings: Settings,
    sequences: Sequences,
    views: ViewSource | Sequence[Estimate],
    encoder: Encoder,
    folder: RunFolder,
    log: Log,
    *,
    subjects: Sequence[Hashable] | None = None,
    iteration: int | None = None,
    plot: Plot | None = None,
    scaler: Any = None,
) -> Adaptation:
    """Read the target, find its views, and tie the claimed folder to this model, data and settings.

    The encoder holds the source's weights. The run goes on from `iteration`, or else from its latest state.
    """
    group = encoder.group
    subjects = sequences.subjects if subjects is None else subjects
    stored = group.on_first(folder.identity)
    settings = _as_begun(settings, stored)
    identity = group.on_first(lambda: check_identity(settings, encoder, folder, iteration))

    def depend_on(more: dict[str, Any]) -> None:
        identity.update(more)
        group.on_first(lambda: folder.refuse_changes(more))

    with StopSignals(group).caught():
        found = survey(sequences, group, encoder.workers, judge=settings.judge_tracks)
        for note in found.notes:
            log(note)
        content = digest([repr(list(sequences.names)).encode(), found.checksums.tobytes()])
        depend_on({DATA: f"{len(sequences)} sequences with checksum {content}"})
        encoder.probe(sequences[int(found.kept[0])])

        if isinstance(views, ViewSource):
            views = _find_views(views, sequences, found, content, encoder, folder, log)
        if note := doubted(sequences.names, views, settings.min_confidence):
            log(note)
        target = make_target(sequences, found, views, subjects, settings)
        parts = (target.train, target.held_out)
        chosen = digest(array.tobytes() for part in parts for array in (part.origin, part.length, part.views.numpy()))
        depend_on({"the checksum of the views and held-out subjects": chosen})
        log(f"{describe_target(target.counts)}\n{histogram(target.train.views.tolist())}")

        recipe = recipe_class(settings, Embedder(encoder, target, settings), log)
        run = Adaptation(recipe, folder, plot, scaler)
        if not group.on_first(lambda: folder.finished):
            group.on_first(lambda: _record(folder, identity, sequences, subjects, found))
        run.resume(iteration)
    return run


def check_identity(settings: Settings, encoder: Encoder, folder: RunFolder, iteration: int | None = None) -> dict:
    """The settings and the source's checksum, unless the folder holds a run that had others or cannot go on."""
    stored = folder.identity()
    identity = {SOURCE_CHECKSUM: checksum(encoder.module.state_dict())}
    if not stored.get("retired"):
        identity = {**_as_begun(settings, stored).model_dump(), **identity}
    elif iteration is not None or not folder.finished or settings.recipe != stored["recipe"]:
        raise GoudaError(
            f"{folder.path} holds a run of an earlier release's {stored['recipe']} recipe, which cannot go on. "
            "Its files stay as they are, and its best.pt can be used. Choose another output folder."
        )
    folder.refuse_changes(identity)
    return identity


def _as_begun(settings: Settings, stored: dict[str, Any]) -> Settings:
    """A run that began with every track goes on with every track."""
    if "judge_tracks" in stored and "judge_tracks" not in settings.model_fields_set:
        return settings.model_copy(update={"judge_tracks": stored["judge_tracks"]})
    return settings


def _find_views(
    source: ViewSource, sequences: Sequences, found: Survey, content: str, encoder: Encoder, folder: RunFolder, log: Log
) -> Sequence[Estimate]:
    """Estimated views are kept in the run folder, so that a resumed run has the very same."""
    group = encoder.group
    if not source.estimated:
        log(f"Views come from {source.name}.")
        return source.views(sequences, group, skip=found.left_out)
    table = folder.path / f"views-{source.name}-{digest([repr((content, source.poses)).encode()])[:8]}.csv"
    log(f"Views come from {source.name}, and are kept in {table}.")
    if not group.on_first(table.exists):
        estimated = dict(zip(sequences.names, source.views(sequences, group, skip=found.left_out)))
        group.on_first(lambda: write_table(table, estimated))
    return read_table(table, sequences.names)


def _record(
    folder: RunFolder, identity: dict[str, Any], sequences: Sequences, subjects: Sequence[Hashable], found: Survey
) -> None:
    folder.write_json(IDENTITY, identity)
    seen = {"subjects": sorted(set(map(str, subjects))), "checksums": found.checksums[found.kept].tolist()}
    folder.write_json(ADAPTED_ON, seen)
    if found.left_out:
        write_left_out(folder.path / LEFT_OUT, sequences.names, found.left_out)
