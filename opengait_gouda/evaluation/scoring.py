"""Scoring a checkpoint of a run beside its source model, on labelled people."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.masks import MAX_FRAMES
from ..engine.encoder import Encoder
from ..engine.evidence import EXAMPLES, portrait
from ..engine.run_folder import BEST, REPORT, SOURCE_CHECKSUM, SUMMARY, RunFolder
from ..engine.weights import Weights, checksum, digest
from ..errors import GoudaError
from .distances import refuse_unknown_metric
from .embeddings_file import npz_writer
from .labelled_set import LabelledSet
from .metrics import place_matrix, retrieve
from .report import write_report
from .scores import Found, Scores, compare, head_count
from .stored_scores import file_name, file_scores
from .whole_walks import embed_whole


@dataclass(frozen=True)
class Scoring:
    """How a run is scored."""

    iteration: int | None = None  # By default, that of best.pt.
    source_metric: str = "cos"  # Direct testing is also measured by the metric that the source was made for.
    frame_limit: int = MAX_FRAMES
    export: Path | None = None
    replace: bool = False  # Whether the export, and other scores in the summary, may be replaced.

    def checkpoint(self, folder: RunFolder) -> dict[str, Any]:
        """The one to score. Whatever would stop the scoring at its end is refused here."""
        refuse_unknown_metric(self.source_metric)
        if self.export and self.export.exists() and not self.replace:
            raise GoudaError(f"{self.export} exists. Choose another name, or add --force.")
        if not folder.has(SUMMARY):
            raise GoudaError(f'There is nothing to score in {folder.path} yet. Adapt first, with "gouda run".')
        if self.iteration is not None:
            return folder.load_model(self.iteration)
        if not folder.finished:
            raise GoudaError(
                f"The run in {folder.path} is unfinished. The command that started it resumes it, "
                "and --iter N scores one of its checkpoints so far."
            )
        return folder.load(BEST)


@dataclass(frozen=True)
class Scored:
    scores: Scores
    names: list[str]
    protocol: str
    embeddings: Tensor | None  # The adapted model's, on rank 0.


def score_run(folder: RunFolder, test: LabelledSet, encoder: Encoder, source: Weights, how: Scoring) -> Scored:
    """Every rank calls this. One model's embeddings are held at a time, which halves the memory."""
    group, protocol = encoder.group, test.protocol
    checkpoint = how.checkpoint(folder)
    if checksum(source) != folder.identity().get(SOURCE_CHECKSUM):
        raise GoudaError(
            f"The run in {folder.path} started from another model than this source. "
            "Give the config that made it, with its source_checkpoint as it was."
        )

    def embedded(weights: Weights, which: str, into: Tensor | None = None) -> Tensor:
        encoder.module.load_state_dict(weights)
        description = f"Embedding with the {which} model"
        return embed_whole(encoder, test.sequences, test.kept, test.lengths, how.frame_limit, description, into)

    found: dict[str, dict[str, Found]] = {"direct": {}, "adapted": {}}
    matrices: dict[tuple[str, str], np.ndarray | None] = {}

    def look_up(model: str, embeddings: Tensor, metrics: list[str]) -> None:
        export(model, embeddings)
        for metric in dict.fromkeys(metrics):
            found[model][metric] = retrieve(embeddings, protocol, metric)
            matrices[model, metric] = place_matrix(embeddings, protocol, found[model][metric], metric)

    def conclude() -> Scores:
        adapted = found["adapted"]["cos"]
        scores = {
            **compare(found["direct"], adapted, protocol),
            "test_set": {**head_count(adapted, protocol), **test.record, "checksum": _checksum(test, how)},
            "scored_iteration": checkpoint["iteration"],
            "scored_model": checksum(checkpoint["model"]),
        }
        both = [matrices["direct", scores["direct_metric"]], matrices["adapted", "cos"]]
        shown = file_scores(folder, scores, _pictures(test, adapted, both), how.replace)
        if shown:
            write_report(folder)
        files = {"best": BEST, "report": REPORT, "filed": f"{file_name(scores)}.json"}
        return {**scores, "in_report": shown, **{key: str(folder.path / name) for key, name in files.items()}}

    with ExitStack() as stack:
        export = _exporter(stack, how.export if group.rank == 0 else None, test)
        embeddings = embedded(source, "source")
        group.on_first(lambda: look_up("direct", embeddings, ["cos", how.source_metric]))
        if checkpoint["iteration"]:
            embeddings = embedded(checkpoint["model"], "adapted", into=embeddings)
        group.on_first(lambda: look_up("adapted", embeddings, ["cos"]))
    return Scored(group.on_first(conclude), test.names, protocol.name, embeddings if group.rank == 0 else None)


def _checksum(test: LabelledSet, how: Scoring) -> str:
    """Equal for two scorings only if their figures can be compared."""
    content = np.stack([test.checksums[test.kept], test.protocol.subjects, test.protocol.places]).astype("<i8")
    return digest([content.tobytes(), repr((how.source_metric, how.frame_limit)).encode()])[:8]


def _exporter(stack: ExitStack, path: Path | None, test: LabelledSet) -> Callable[[str, Any], None]:
    if path is None:
        return lambda name, values: None
    add = stack.enter_context(npz_writer(path))
    add("sequence", test.names)
    add("view", test.protocol.views)
    return add


def _pictures(test: LabelledSet, adapted: Found, matrices: list[Any]) -> dict[str, Any]:
    """What the report draws: Rank-1 by view or camera, and a few mistakes."""
    first = next(iter(adapted.values()))
    rows = first.rows
    wrong = np.flatnonzero((rows.rank > 1) & np.isfinite(rows.rank) & (first.weight > 0))
    mistakes = []
    for row in np.random.default_rng(0).permutation(wrong)[:EXAMPLES]:
        involved = test.kept[[rows.probe[row], rows.nearest[row], rows.right[row]]].tolist()
        mistakes.append([(test.sequences.names[at], portrait(test.sequences[at])) for at in involved])
    if matrices[0] is None:
        return {"views": [], "mistakes": mistakes}
    return {
        "views": test.protocol.place_names,
        "place": "view" if test.protocol.by_view else "camera",
        "matrices": torch.from_numpy(np.stack(matrices)),
        "mistakes": mistakes,
    }
