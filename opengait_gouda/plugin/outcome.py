"""Finishing and scoring a run, under OpenGait's main.py or without it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..command_options import CommandOptions
from ..data.datasets import known_as
from ..data.masks import MAX_FRAMES
from ..data.sequences import Sequences
from ..engine.encoder import Encoder
from ..errors import GoudaError, some
from ..evaluation.labelled_set import AdaptedOn, Origin, labelled_set
from ..evaluation.publish import publish
from ..evaluation.report import result_of
from ..evaluation.scores import describe
from ..evaluation.scoring import Scored, Scoring, score_run
from ..views.sources import SOURCES, ViewSource, default_source
from .run_config import RunConfig
from .stored_config import adapted_on


def finish_run(run_config: RunConfig, sequences: Sequences, encoder: Encoder) -> dict[str, Any]:
    publish(run_config.folder, sequences, encoder)
    return result_of(run_config.folder)


def score_test_set(
    run_config: RunConfig,
    encoder: Encoder,
    command: CommandOptions,
    iteration: int | None = None,
    log: Callable[[str], None] = lambda message: None,
) -> Scored:
    """The whole test phase. Every rank calls it."""
    folder = run_config.folder
    how = scoring_of(run_config, command, iteration)
    log(f"Scoring iteration {how.checkpoint(folder)['iteration']} of {folder.path}")
    sequences, origin = _test_sequences(run_config, command)
    seen = adapted_on(folder)
    if command.other_people:
        seen = AdaptedOn(checksums=seen.checksums)
    judge = run_config.settings.judge_tracks
    test = labelled_set(sequences, encoder.group, origin, seen, command.protocol, run_config.workers, judge)
    encoder.probe(sequences[int(test.kept[0])])
    source = folder.load_weights(0) if 0 in folder.kept() else run_config.source_weights
    scored = score_run(folder, test, encoder, source, how)
    if not command.folder:  # A gouda command prints them itself.
        log(describe(scored.scores))
    return scored


def scoring_of(run_config: RunConfig, command: CommandOptions, iteration: int | None = None) -> Scoring:
    evaluator = run_config.written.get("evaluator_cfg") or {}
    return Scoring(
        iteration if command.iteration is None else command.iteration,
        source_metric=evaluator.get("metric")
        or ("cos" if run_config.bundled else "euc"),  # The latter is default.yaml's.
        frame_limit=frame_limit(run_config),
        export=Path(command.export) if command.export else None,
        replace=command.replace,
    )


def frame_limit(run_config: RunConfig) -> int:
    sampler = (run_config.written.get("evaluator_cfg") or {}).get("sampler") or {}
    limit = sampler.get("frames_all_limit") or -1
    if not isinstance(limit, int):
        raise GoudaError(f"evaluator_cfg.sampler.frames_all_limit must be a whole number, but is {limit!r}.")
    return limit if limit > 0 else MAX_FRAMES


def has_test_set(run_config: RunConfig) -> bool:
    return bool(
        run_config.locations.test_data or (run_config.written["data_cfg"]["dataset_root"] and run_config.partition.test)
    )


def _test_sequences(run_config: RunConfig, command: CommandOptions) -> tuple[Sequences, Origin]:
    """They are not cached: at the largest sizes, the embeddings need that memory."""
    if command.data:
        root = Path(command.data)
        dataset = known_as(root.resolve().name)
        origin = Origin(root, dataset, ViewSource(default_source(dataset), root, dataset))
        return run_config.read(root, command.layout, cache=False), origin
    if not has_test_set(run_config):
        unknown = "The run does not hold its config (which --config can give)"
        reason = "The partition's TEST_SET is empty" if run_config.dataset else unknown
        raise GoudaError(f"{reason}, so there is nobody to score. Give a folder of labelled people with --data.")

    sequences = run_config.sequences(train=False, cache=False)
    if run_config.locations.test_data:
        return sequences, Origin(
            run_config.locations.test_data, run_config.dataset, _test_views(run_config, in_target=False)
        )
    if known := sorted(run_config.folder.adapted_on() & set(sequences.subjects)):
        raise GoudaError(
            f"The run adapted on {some(known)}, whom TEST_SET now lists, so their scores would be too high. "
            "Restore the partition that the run had, or adapt again in another output folder."
        )
    return sequences, Origin(
        run_config.root, run_config.dataset, _test_views(run_config, in_target=True), run_config.partition
    )


def _test_views(run_config: RunConfig, in_target: bool) -> ViewSource:
    """A table of views need not cover the test set, and poses cover only the target."""
    name = run_config.locations.views or default_source(run_config.dataset)
    if name == "folders":
        return ViewSource(name, dataset=run_config.dataset)
    return run_config.views if in_target and name in SOURCES else ViewSource("silhouettes")
