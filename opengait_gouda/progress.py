"""Progress bars for long loops, on standard error so that results can be piped."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track as rich_track

T = TypeVar("T")
LOG_SECONDS = 20


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items under a bar; in a log file, under a line now and then. Only rank 0 shows either."""
    console = Console(stderr=True)
    if os.environ.get("RANK", "0") != "0":
        yield from items
    elif console.is_terminal:
        yield from rich_track(items, description, total, console=console, transient=True)
    else:
        shown = time.monotonic()
        for done, item in enumerate(items):
            if time.monotonic() - shown > LOG_SECONDS:
                console.out(f"{description}: {done:,} of {total:,}")
                shown = time.monotonic()
            yield item
