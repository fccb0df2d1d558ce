"""Faults that are the user's to mend, shown as one message instead of a traceback."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class GoudaError(ValueError):
    """Says what is wrong, where, and what to do."""


def some(names: Collection[object], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(str(name) for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def nearest(word: str, choices: Iterable[str]) -> str:
    """The valid choice that a mistyped word is closest to."""
    return get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def refuse(faults: list[str], most: int = 200) -> None:
    """Raise all of the faults at once, if there are any."""
    if len(faults) == 1:
        raise GoudaError(faults[0])
    if faults:
        rest = [f"and {len(faults) - most:,} more"] if len(faults) > most else []
        raise GoudaError("\n- ".join([f"{len(faults):,} faults:", *faults[:most], *rest]))


class Stopped(KeyboardInterrupt):
    """SIGTERM or Ctrl-C ended a run, after its progress was saved."""

    def __init__(self, signal: int) -> None:
        super().__init__("Stopped, with progress saved. The same command resumes the run.")
        self.exit_code = 128 + signal
