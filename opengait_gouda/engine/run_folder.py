"""The files of one run, and the guarantees about who may write them."""

from __future__ import annotations

import json
from itertools import count
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from ..data.pickles import read_checkpoint
from ..errors import GoudaError, some
from ..files import MB, atomic_file, read_bytes, write_atomic
from .migrations import FORMAT, migrate_evidence, migrate_identity, migrate_state, migrate_summary
from .weights import Weights

KEEP = 3  # States to resume from. One would do, but a user may want to go back.
BEST, SUMMARY, REPORT, IDENTITY = "best.pt", "summary.json", "report.html", "run.json"
EVIDENCE, SCORES, ADAPTED_ON, LEFT_OUT = "evidence.pt", "scores.pt", "adapted-on.json", "left-out.csv"
SOURCE_CHECKSUM, DATA = "the source model's checksum", "the data"
_MIGRATIONS = {IDENTITY: migrate_identity, SUMMARY: migrate_summary, EVIDENCE: migrate_evidence}


class RunFolder:
    """Every rank reads it, and the one that claimed it writes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / ".lock")

    def claim(self) -> None:
        """Become the folder's only writer, unless it is in use or holds somebody else's results."""
        self.refuse_foreign()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except Timeout:
            raise GoudaError(f"Another process is using {self.path}. Wait for it, or choose another output.") from None
        except OSError as error:
            raise GoudaError(f"Cannot use {self.path} as the run folder: {error.strerror}.") from error
        for partial in (*self.path.glob(".*.partial"), *self.path.glob("checkpoints/.*.partial")):
            partial.unlink()

    def release(self) -> None:
        self._lock.release()

    def refuse_foreign(self) -> None:
        theirs = [name for name in (BEST, SUMMARY, REPORT, "checkpoints") if self.has(name)]
        if theirs and not self.has(IDENTITY):
            raise GoudaError(f"{self.path} holds {some(theirs)} from something else. Choose another output folder.")

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    @property
    def finished(self) -> bool:
        return self.has(SUMMARY) and self.read_json(SUMMARY)["finished"]

    def identity(self) -> dict[str, Any]:
        """All that the run depends on. Until it has a checkpoint, it depends on nothing."""
        stored = self.read_json(IDENTITY) if self.has(IDENTITY) else {}
        return stored if self.iterations() or self.has(BEST) or self.has(SUMMARY) else {}

    def refuse_changes(self, identity: dict[str, Any]) -> None:
        stored, present = self.identity(), json.loads(json.dumps(identity))
        changed = [key for key, now in present.items() if stored.get(key, now) != now]
        if changed:
            changes = "; ".join(f"{key} was {stored[key]}, and is now {present[key]}" for key in changed)
            more = ' To go on from its model with this data, use "gouda init --from".' if DATA in changed else ""
            raise GoudaError(
                f"{self.path} holds a different run: {changes}. "
                f"Undo that to resume it, or choose another output folder.{more}"
            )

    def adapted_on(self) -> set[str]:
        """The subjects that the run has seen, held-out ones included where it recorded them."""
        if self.has(ADAPTED_ON):
            return set(self.read_json(ADAPTED_ON)["subjects"])
        return set(self.load(EVIDENCE)["subjects"]) if self.has(EVIDENCE) else set()

    def adapted_checksums(self) -> set[int]:
        """Of the frames of the sequences that it has seen, under whatever name."""
        return set(self.read_json(ADAPTED_ON)["checksums"]) if self.has(ADAPTED_ON) else set()

    def iterations(self) -> list[int]:
        """Those that can be resumed from."""
        return self._numbers("state")

    def kept(self) -> list[int]:
        """The iterations whose weights are here."""
        selected = [self.read_json(SUMMARY)["selected_iteration"]] if self.has(SUMMARY) and self.has(BEST) else []
        return sorted({*self._numbers("model"), *self.iterations(), *selected})

    def load_model(self, iteration: int) -> dict[str, Any]:
        """A kept checkpoint, with its weights under "model"."""
        for name in (_name("model", iteration), _name("state", iteration), BEST):
            if self.has(name) and (stored := self.load(name))["iteration"] == iteration:
                return stored
        raise self._no_checkpoint(iteration, self.kept())

    def load_weights(self, iteration: int) -> Weights:
        return self.load_model(iteration)["model"]

    def save_model(self, iteration: int, weights: Weights, **more: Any) -> None:
        self.save(_name("model", iteration), {"model": weights, "iteration": iteration, **more})

    def load_state(self, iteration: int) -> dict[str, Any]:
        if iteration not in self.iterations():
            raise self._no_checkpoint(iteration, self.iterations())
        selected = self.read_json(SUMMARY)["selected_iteration"] if self.has(SUMMARY) else 0
        return migrate_state(self.load(_name("state", iteration)), selected)

    def save_state(self, iteration: int, state: dict[str, Any]) -> None:
        self.save(_name("state", iteration), state)
        for old in self.iterations()[:-KEEP]:
            (self.path / _name("state", old)).unlink()

    def keep(self, iteration: int) -> None:
        """Make a kept checkpoint the run's model. The one that it replaces stays among the kept."""
        chosen, summary = self.load_model(iteration), self.read_json(SUMMARY)
        if self.has(BEST) and (best := self.load(BEST))["iteration"] not in self._numbers("model"):
            self.save_model(best["iteration"], best["model"])
        if self.has(EVIDENCE):
            evidence = self.load(EVIDENCE)
            evidence["sketches"].pop("adapted", None)
            evidence["sketches"].update({"adapted": chosen["sketch"]} if "sketch" in chosen else {})
            self.save(EVIDENCE, evidence)
        # A checkpoint that was never validated has the SC of the last one before it that was.
        validated = [check for check in summary["checks"] if check["iteration"] <= iteration]
        summary["sc"]["adapted"] = validated[-1]["sc"]
        lost = validated[-1].get("losses_found", [])
        reason = " ".join([*lost, f"Iteration {iteration} was chosen by the user."])
        self.save(BEST, {"model": chosen["model"], "iteration": iteration})
        self.write_json(SUMMARY, {**summary, "selected_iteration": iteration, "reason": reason, "losses_found": lost})

    def set_aside(self, after: int) -> Path | None:
        """Move everything later than an iteration into a new folder under superseded/, which is returned."""
        later = [_name(kind, at) for kind in ("state", "model") for at in self._numbers(kind) if at > after]
        if not later:
            return None
        aside = next(path for number in count(1) if not (path := self.path / "superseded" / str(number)).exists())
        (aside / "checkpoints").mkdir(parents=True)
        # The summary goes first: without it, the folder no longer claims to be finished.
        for name in filter(self.has, (SUMMARY, REPORT, SCORES, EVIDENCE, BEST, *later)):
            (self.path / name).rename(aside / name)
        return aside

    def save(self, name: str, content: dict[str, Any]) -> None:
        with atomic_file(self.path / name) as stream:
            try:
                torch.save({**content, "format": FORMAT}, stream)
            except RuntimeError as error:  # After a full disk, torch fails again as it closes its archive.
                raise (error.__context__ or error) from None

    def load(self, name: str) -> dict[str, Any]:
        return self._current(read_checkpoint(self.path / name), name)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        write_atomic(self.path / name, json.dumps({**content, "format": FORMAT}, indent=2) + "\n")

    def read_json(self, name: str) -> dict[str, Any]:
        content = read_bytes(self.path / name, 256 * MB)
        try:
            stored = json.loads(content)
        except ValueError as error:
            raise GoudaError(f"{self.path / name} is damaged: {error}.") from error
        return self._current(stored, name)

    def _current(self, stored: Any, name: str) -> dict[str, Any]:
        found = stored.get("format") if isinstance(stored, dict) else None
        if found not in range(1, FORMAT + 1):
            raise GoudaError(
                f"{self.path / name} has format {found}, and this release reads formats 1 to {FORMAT}. "
                "If a newer opengait-gouda wrote it, upgrade."
            )
        return _MIGRATIONS[name](stored) if name in _MIGRATIONS else stored

    def _numbers(self, kind: str) -> list[int]:
        names = (path.stem.removeprefix(f"{kind}-") for path in self.path.glob(f"checkpoints/{kind}-*.pt"))
        return sorted(int(name) for name in names if name.isdecimal())

    def _no_checkpoint(self, iteration: int, kept: list[int]) -> GoudaError:
        those = some(kept, 30) or "none"
        return GoudaError(f"{self.path} has no checkpoint of iteration {iteration}. Those kept: {those}.")


def _name(kind: str, iteration: int) -> str:
    return f"checkpoints/{kind}-{iteration:05d}.pt"
