"""The files of one run, and the guarantees about who may write them."""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from ..data.pickles import read_checkpoint
from ..errors import GoudaError, some
from ..files import MB, read_bytes, write_atomic

FORMAT = 2
KEEP = 3
BEST, SUMMARY, REPORT, IDENTITY = "best.pt", "summary.json", "report.html", "run.json"
EVIDENCE, SCORES = "evidence.pt", "scores.pt"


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
        theirs = [name for name in (BEST, SUMMARY, REPORT, "checkpoints") if (self.path / name).exists()]
        if theirs and not (self.path / IDENTITY).exists():
            raise GoudaError(f"{self.path} holds {some(theirs)} from something else. Choose another output folder.")

    def refuse_changes(self, identity: dict[str, Any]) -> None:
        """Once a run has a checkpoint, nothing that it depends on may change."""
        stored = self._identity() if self.iterations() or (self.path / BEST).exists() else {}
        plain = json.loads(json.dumps(identity))
        if changed := [
            f"{key} was {stored[key]}, and is now {now}" for key, now in plain.items() if stored.get(key, now) != now
        ]:
            raise GoudaError(
                f"{self.path} holds a different run: {'; '.join(changed)}. "
                "Undo that to resume it, or choose another output folder."
            )

    def bind(self, identity: dict[str, Any]) -> None:
        """Record more of what the run depends on."""
        self.refuse_changes(identity)
        self.write_json(IDENTITY, {**self._identity(), **identity})

    def _identity(self) -> dict[str, Any]:
        return self.read_json(IDENTITY) if (self.path / IDENTITY).exists() else {}

    def iterations(self) -> list[int]:
        """Those that can be resumed from."""
        names = (path.stem.removeprefix("state-") for path in self.path.glob("checkpoints/state-*.pt"))
        return sorted(int(name) for name in names if name.isdecimal())

    def load_state(self, iteration: int) -> dict[str, Any]:
        if iteration not in self.iterations():
            kept = some(self.iterations()) or "none"
            raise GoudaError(f"{self.path} has no checkpoint of iteration {iteration}. Those kept: {kept}.")
        return self.load(_state_name(iteration))

    def save_state(self, iteration: int, state: dict[str, Any]) -> None:
        self.save(_state_name(iteration), state)
        stored = self.iterations()
        for old in set(stored) - set([at for at in stored if at <= iteration][-KEEP:]):
            (self.path / _state_name(old)).unlink()

    def save(self, name: str, content: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save({**content, "format": FORMAT}, buffer)
        write_atomic(self.path / name, buffer.getvalue())

    def load(self, name: str) -> dict[str, Any]:
        return self._current(read_checkpoint(self.path / name), name)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        write_atomic(self.path / name, json.dumps({"format": FORMAT, **content}, indent=2) + "\n")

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
        return stored


def _state_name(iteration: int) -> str:
    return f"checkpoints/state-{iteration:05d}.pt"
