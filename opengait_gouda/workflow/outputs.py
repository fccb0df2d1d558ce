"""Files that a command is asked to write."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ..errors import GoudaError


def refuse_existing(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        if path.is_dir():
            raise GoudaError(f"{path} is a folder. Give --out the name of a file.")
        if path.exists() and not force:
            raise GoudaError(f"{path} exists. Choose another --out, or add --force to replace it.")
