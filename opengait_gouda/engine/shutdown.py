"""Stopping on all ranks at once, so that none is left waiting for another."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..compute.ranks import ProcessGroup
from ..errors import Stopped


class StopSignals:
    """SIGTERM and Ctrl-C. While `holding`, they wait until a step has ended and been saved."""

    def __init__(self, group: ProcessGroup) -> None:
        self.group = group
        self.received = 0
        self.holding = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        in_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, self._note) for number in (signal.SIGTERM, signal.SIGINT) if in_main}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def agreed(self, flag: bool) -> list[int]:
        """The signal that any rank has received, or 0; and whether any rank raises the flag."""
        return self.group.max(torch.tensor([self.received, flag])).tolist()

    def _note(self, number: int, frame: object) -> None:
        self.received = number
        if not self.holding:  # No gradient step has been taken since the last save.
            raise Stopped(number)
