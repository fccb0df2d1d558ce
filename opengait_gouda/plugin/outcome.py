"""Finishing and scoring a job, under OpenGait's main.py or without it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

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
from ..request import Request
from ..views.sources import SOURCES, ViewSource, default_source
from .job import Job
from .stored_config import adapted_on


def finish_job(job: Job, sequences: Sequences, encoder: Encoder) -> dict[str, Any]:
    publish(job.folder, sequences, encoder)
    return result_of(job.folder)


def score_job(
    job: Job,
    encoder: Encoder,
    request: Request,
    iteration: int | None = None,
    log: Callable[[str], None] = lambda message: None,
) -> Scored:
    """The whole test phase. Every rank calls it."""
    folder = job.folder
    how = scoring_of(job, request, iteration)
    log(f"Scoring iteration {how.checkpoint(folder)['iteration']} of {folder.path}")
    sequences, origin = _test_sequences(job, request)
    seen = adapted_on(folder)
    if request.other_people:
        seen = AdaptedOn(checksums=seen.checksums)
    judge = job.settings.judge_tracks
    test = labelled_set(sequences, encoder.group, origin, seen, request.protocol, job.workers, judge)
    encoder.probe(sequences[int(test.kept[0])])
    source = folder.load_weights(0) if 0 in folder.kept() else job.source_weights
    scored = score_run(folder, test, encoder, source, how)
    if not request.folder:  # A gouda command prints them itself.
        log(describe(scored.scores))
    return scored


def scoring_of(job: Job, request: Request, iteration: int | None = None) -> Scoring:
    evaluator = job.written.get("evaluator_cfg") or {}
    return Scoring(
        iteration if request.iteration is None else request.iteration,
        source_metric=evaluator.get("metric") or ("cos" if job.bundled else "euc"),  # The latter is default.yaml's.
        frame_limit=frame_limit(job),
        export=Path(request.export) if request.export else None,
        replace=request.replace,
    )


def frame_limit(job: Job) -> int:
    sampler = (job.written.get("evaluator_cfg") or {}).get("sampler") or {}
    limit = sampler.get("frames_all_limit") or -1
    if not isinstance(limit, int):
        raise GoudaError(f"evaluator_cfg.sampler.frames_all_limit must be a whole number, but is {limit!r}.")
    return limit if limit > 0 else MAX_FRAMES


def has_test_set(job: Job) -> bool:
    return bool(job.locations.test_data or (job.written["data_cfg"]["dataset_root"] and job.partition.test))


def _test_sequences(job: Job, request: Request) -> tuple[Sequences, Origin]:
    """They are not cached: at the largest sizes, the embeddings need that memory."""
    if request.data:
        root = Path(request.data)
        dataset = known_as(root.resolve().name)
        origin = Origin(root, dataset, ViewSource(default_source(dataset), root, dataset))
        return job.read(root, request.layout, cache=False), origin
    if not has_test_set(job):
        unknown = "The run does not hold its config (which --config can give)"
        reason = "The partition's TEST_SET is empty" if job.dataset else unknown
        raise GoudaError(f"{reason}, so there is nobody to score. Give a folder of labelled people with --data.")

    sequences = job.sequences(train=False, cache=False)
    if job.locations.test_data:
        return sequences, Origin(job.locations.test_data, job.dataset, _test_views(job, in_target=False))
    if known := sorted(job.folder.adapted_on() & set(sequences.subjects)):
        raise GoudaError(
            f"The run adapted on {some(known)}, whom TEST_SET now lists, so their scores would be too high. "
            "Restore the partition that the run had, or adapt again in another output folder."
        )
    return sequences, Origin(job.root, job.dataset, _test_views(job, in_target=True), job.partition)


def _test_views(job: Job, in_target: bool) -> ViewSource:
    """A table of views need not cover the test set, and poses cover only the target."""
    name = job.locations.views or default_source(job.dataset)
    if name == "folders":
        return ViewSource(name, dataset=job.dataset)
    return job.views if in_target and name in SOURCES else ViewSource("silhouettes")
