"""Reading within a size limit, and writing that is all or nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import GoudaError

MB = 2**20


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's content, unless it is unreadable or over `limit` bytes."""
    try:
        if (size := path.stat().st_size) > limit:
            raise GoudaError(f"{path} is {size / MB:,.0f} MB; the limit for such a file is {limit // MB:,} MB.")
        return path.read_bytes()
    except OSError as error:
        raise GoudaError(f"Cannot read {path}: {error.strerror}.") from error


def write_atomic(path: Path, content: bytes | str) -> None:
    with atomic_file(path) as stream:
        stream.write(content.encode(errors="replace") if isinstance(content, str) else content)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """What is written replaces the file in one step, so that a crash or a full disk leaves the old one whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise GoudaError(f"Cannot write {path}: {error.strerror}. Files written before are intact.") from error
