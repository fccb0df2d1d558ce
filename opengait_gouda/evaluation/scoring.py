"""Scoring a run: the source model beside the adapted one, on labelled test subjects."""

from __future__ import annotations

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..compute.ranks import ProcessGroup
from ..data.clips import Clips
from ..data.sequences import MAX_FRAMES, Sequences, survey
from ..engine.encoder import Encoder
from ..engine.evidence import portrait
from ..engine.run_folder import SCORES, SUMMARY, RunFolder
from ..engine.target import Stretches, whole
from ..files import write_atomic
from ..views.sources import ViewSource
from .metrics import gain_interval, mean_figures, retrieve
from .protocols import Folders, Protocol, make_protocol
from .report import write_report

MISTAKES = 6


class LabelledSet:
    """Test sequences and their protocol. Only the first `limit` frames count, as with OpenGait's frames_all_limit."""

    def __init__(
        self,
        sequences: Sequences,
        group: ProcessGroup,
        protocol: str | None = None,
        probes: Collection[str] = (),
        limit: int = MAX_FRAMES,
    ) -> None:
        self.names = sequences.names
        self.stretches: Stretches = whole(sequences, np.minimum(survey(sequences, group).lengths, limit))
        self.protocol: Protocol = make_protocol(
            Folders(self.names, [name.partition("/")[0] for name in self.names], probe_set=probes),
            protocol,
            lambda: [found.view for found in ViewSource("silhouettes").views(sequences, group)],
        )

    def embed(self, encoder: Encoder, description: str = "Embedding the test set") -> Tensor:
        return encoder.embed(self.stretches, Clips(MAX_FRAMES), description)

    def compare(self, direct: Tensor, adapted: Tensor, folder: RunFolder | None = None) -> dict[str, Any]:
        """The scores. With a folder, they also go into its summary and report."""
        before, after = retrieve(direct, self.protocol), retrieve(adapted, self.protocol)
        conditions = {name: {"direct": before[name].figures(), "adapted": after[name].figures()} for name in before}
        mean = {"direct": mean_figures(before), "adapted": mean_figures(after)}
        scores = {
            "protocol": self.protocol.name,
            "rank1": {model: figures["rank1"] for model, figures in mean.items()},
            "gain_interval": gain_interval(before, after, self.protocol.subjects),
            "conditions": {**conditions, "mean": mean} if len(conditions) > 1 else conditions,
        }
        if folder:
            folder.save(SCORES, {"views": [], "mistakes": []})
            folder.write_json(SUMMARY, {**folder.read_json(SUMMARY), **scores})
            write_report(folder)
        return scores

    def export(self, path: Path, direct: Tensor, adapted: Tensor) -> None:
        buffer = io.BytesIO()
        np.savez(
            buffer,
            sequence=self.names,
            view=self.protocol.views,
            direct=direct.numpy(),
            adapted=adapted.numpy(),
        )
        write_atomic(path, buffer.getvalue())

    def _shown(self, index: int) -> tuple[str, Tensor]:
        return self.names[index], portrait(self.stretches[index])


def describe(scores: dict[str, Any]) -> str:
    """The scores as a table of text."""
    titles = {"rank1": "Rank-1", "rank5": "Rank-5", "rank10": "Rank-10", "map": "mAP"}
    lines = [
        f"Protocol {scores['protocol']}, cosine distance, percent: source -> adapted",
        " " * 5 + "".join(f"{title:>16}" for title in titles.values()),
    ]
    for condition, both in scores["conditions"].items():
        cells = (f"{both['direct'][key]:8.1f} ->{both['adapted'][key]:5.1f}" for key in titles)
        lines.append(f"{condition:<5}" + "".join(cells))
    low, high = scores["gain_interval"]
    gain = scores["rank1"]["adapted"] - scores["rank1"]["direct"]
    return "\n".join(
        [*lines, f"Rank-1 gain: {gain:+.1f} points (95% interval over subjects: {low:+.1f} to {high:+.1f})"]
    )
