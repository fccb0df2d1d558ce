"""The result of matching, as a table, a page and text."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..data.tables import write_rows
from ..engine.evidence import portrait
from ..errors import GoudaError
from ..evaluation.embeddings_file import Embedded
from ..evaluation.matching import Gallery, Ranking, Threshold
from ..evaluation.pages import write_page
from ..inference import Model

PRINTED, PICTURED = 20, 200  # Probes. The table has them all.
NO_THRESHOLD = (
    "There is no threshold, so any probe may be a stranger: with no target at hand, so few enrolled people cannot "
    "set one. Give --run, --strangers or --threshold."
)


@dataclass(frozen=True)
class Matches:
    probes: Embedded
    enrolled: Embedded
    gallery: Gallery
    ranking: Ranking
    threshold: Threshold | None

    def candidates(self, probe: int) -> list[dict[str, Any]]:
        """Best first. Whether one passes is None if there is no threshold."""
        people, similarities = self.ranking.people[probe].tolist(), self.ranking.similarities[probe].tolist()
        return [
            {
                "subject": str(self.gallery.people[person]),
                "similarity": similarity,
                "passes": similarity > self.threshold.similarity if self.threshold else None,
            }
            for person, similarity in zip(people, similarities)
        ]

    def answer(self, probe: int) -> str:
        best = self.candidates(probe)[0]
        if best["passes"] is None:
            return f"nearest to {best['subject']}"
        return best["subject"] if best["passes"] else "nobody"

    def outcome(self) -> str:
        probes, people = len(self.probes.names), len(self.gallery.people)
        if not self.threshold:
            return f"Ranked {people:,} enrolled people for {probes:,} probes."
        matched = int((self.ranking.similarities[:, 0] > self.threshold.similarity).sum())
        return f"{matched:,} of {probes:,} probes match one of the {people:,} enrolled people."

    def describe(self) -> str:
        names = self.probes.names
        lines = [
            f"{name}: {self.answer(at)} ({self.ranking.similarities[at, 0]:.3f})"
            for at, name in enumerate(names[:PRINTED])
        ]
        more = [f"and {len(names) - PRINTED:,} more"] if len(names) > PRINTED else []
        return "\n".join(
            [*lines, *more, self.outcome(), self._basis(), "A match is a lead, and not proof of identity."]
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "threshold": self.threshold and self.threshold.similarity,
            "false_match_rate": self.threshold and self.threshold.rate,
            "matches": {name: self.candidates(at) for at, name in enumerate(self.probes.names)},
            "left_out": {"probes": self.probes.left_out, "gallery": self.enrolled.left_out},
        }

    def write_table(self, path: Path) -> None:
        words = {True: "true", False: "false", None: "unknown"}
        rows = (
            [name, str(rank), one["subject"], f"{one['similarity']:.4f}", words[one["passes"]]]
            for at, name in enumerate(self.probes.names)
            for rank, one in enumerate(self.candidates(at), start=1)
        )
        write_rows(path, ["rank", "subject", "similarity", "passes"], rows)

    def write_page(self, path: Path, model: Model) -> None:
        probe_frame, enrolled_frame = (_portraits(model, walks) for walks in (self.probes, self.enrolled))
        shown = []
        for at, name in enumerate(self.probes.names[:PICTURED]):
            candidates = self.candidates(at)
            for one, person in zip(candidates, self.ranking.people[at].tolist()):
                one["walk"] = self.enrolled.names[self.gallery.nearest_walk(self.probes.embeddings[at], person)]
                one["frame"] = enrolled_frame(one["walk"])
            shown.append(
                {"name": name, "answer": self.answer(at), "frame": probe_frame(name), "candidates": candidates}
            )
        left_out = {
            f"{role} {name}": cause
            for role, walks in (("Probe", self.probes), ("Enrolled walk", self.enrolled))
            for name, cause in walks.left_out.items()
        }
        values = {"outcome": self.outcome(), "threshold": self._basis(), "probes": len(self.probes.names)}
        write_page(path, "matches.jinja", shown=shown, left_out=left_out, **values)

    def _basis(self) -> str:
        return self.threshold.describe() if self.threshold else NO_THRESHOLD


def _portraits(model: Model, walks: Embedded) -> Callable[[str], Tensor | None]:
    """Stored embeddings hold no pictures, so those are read from the walks if they are still where they were."""
    try:
        sequences = model.read(Path(walks.root)) if walks.root else None
    except GoudaError:
        sequences = None
    index = {name: at for at, name in enumerate(sequences.names)} if sequences else {}

    def frame(name: str) -> Tensor | None:
        with suppress(GoudaError):
            return portrait(sequences[index[name]]) if sequences and name in index else None
        return None

    return frame
