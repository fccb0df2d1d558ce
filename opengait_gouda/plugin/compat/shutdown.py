"""How the ranks of a run end: together, with one message, and with no orphan."""

from __future__ import annotations

import atexit
import ctypes
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from datetime import timedelta
from types import TracebackType
from typing import NoReturn

import torch.distributed as dist

from ...errors import GoudaError, Stopped

POLL_SECONDS = 0.5  # Rare enough to cost the ranks' store nothing.
WAIT_SECONDS = 5  # For the other ranks to hear of a failure, or for this one to end on its own.
# A rank that is killed, or whose machine is lost, reports nothing. The others must end within a minute.
SILENT_POLLS = 80


class _Failures:
    """The ranks' count of failures, kept in the store at which they met. It works while a collective hangs."""

    def __init__(self) -> None:
        host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        store = dist.TCPStore(host, port, is_master=False, timeout=timedelta(seconds=WAIT_SECONDS))
        # torchrun keeps one store over restarts.
        self.store = dist.PrefixStore(f"gouda-{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        self.neighbour = (self.rank + 1) % self.ranks
        self._last_beat, self._silent_polls = 0, 0

    def neighbour_is_lost(self) -> bool:
        """Give this rank's heartbeat, and listen for the next rank's.

        Silence is counted in polls and not in seconds, so that a job which is suspended as a whole can go on.
        """
        self.store.add(f"beat {self.rank}", 1)
        beat = self.store.add(f"beat {self.neighbour}", 0)
        self._silent_polls = self._silent_polls + 1 if beat == self._last_beat else 0
        self._last_beat = beat
        return self._silent_polls > SILENT_POLLS and not self.store.add(f"finished {self.neighbour}", 0)

    def finish(self) -> None:
        """This rank's silence now means nothing."""
        with suppress(RuntimeError):  # The store may have ended with the first rank.
            self.store.add(f"finished {self.rank}", 1)

    def report(self, exit_code: int) -> bool:
        """Whether this rank is the first to fail."""
        self.store.compare_set("exit code", "", str(exit_code))
        return self.store.add("failed", 1) == 1

    def exit_code(self) -> int | None:
        """That of the first rank to fail, if any has."""
        return int(self.store.get("exit code")) if self.store.add("failed", 0) else None

    def leave(self) -> None:
        """Wait a moment for the others: torchrun kills them once one rank exits, and the store may end with it."""
        deadline = time.monotonic() + WAIT_SECONDS
        self.store.add("left", 1)
        while self.store.add("left", 0) < self.ranks and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 10)


_ending = threading.Lock()  # Taken for good by the thread that ends this process.


def end_plainly(any_error: bool = False) -> None:
    """Show a user's mistake as one message from all ranks. With `any_error`, show a traceback only once too."""
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, (GoudaError, Stopped)):
            _fail(f"gouda: {error}", error.exit_code if isinstance(error, Stopped) else 1)
        if any_error:
            _fail("".join(traceback.format_exception(kind, error, trace)), 1)
        usual(kind, error, trace)

    sys.excepthook = hook


def end_together() -> None:
    """From now on, a failure on any rank ends this one too, even while it waits in a collective."""
    _die_with_launcher()
    atexit.register(leave_group)
    if dist.get_world_size() > 1:
        end_plainly(any_error=True)
        finished = threading.Event()
        watcher = threading.Thread(target=_watch, args=(_Failures(), finished), daemon=True)
        watcher.start()
        atexit.register(watcher.join)
        atexit.register(finished.set)  # These run last to first.


def leave_group() -> None:
    """OpenGait never closes its process group. A thread of gloo's that is still busy at exit aborts the process."""
    if dist.is_initialized():
        time.sleep(0.2)  # That thread needs the GIL to free its last tensors, and closing joins it with the GIL held.
        dist.destroy_process_group()


def _fail(message: str, exit_code: int) -> NoReturn:
    """The first rank to fail speaks. The others' errors follow from its own."""
    _ending.acquire()
    failures, first = None, True
    with suppress(RuntimeError, KeyError):  # With no store to ask, this rank speaks.
        if dist.is_initialized() and dist.get_world_size() > 1:
            failures = _Failures()
            first = failures.report(exit_code)
    if first:
        print(message, file=sys.__stderr__, flush=True)  # torch.distributed buffers sys.stderr here.
    _exit(failures, exit_code)


def _watch(failures: _Failures, finished: threading.Event) -> None:
    try:
        while not finished.wait(POLL_SECONDS):
            if (exit_code := failures.exit_code()) is not None:
                _ending.acquire()
                _exit(failures, exit_code)
            if failures.neighbour_is_lost():
                _fail(f"gouda: rank {failures.neighbour} has stopped answering. The same command resumes the run.", 1)
        failures.finish()
    except RuntimeError:  # The store has gone, which it also does when the first rank finishes before this one.
        if not finished.wait(WAIT_SECONDS) and _ending.acquire():
            print("gouda: the first rank has gone. The same command resumes the run.", file=sys.__stderr__, flush=True)
            _exit(None, 1)


def _exit(failures: _Failures | None, exit_code: int) -> NoReturn:
    """Not through the interpreter's shutdown, where NCCL would wait for the ranks that wait for this one."""
    with suppress(RuntimeError, OSError):
        sys.stdout.flush()
        if failures:
            failures.leave()
    os._exit(exit_code)


def _die_with_launcher() -> None:
    """A worker whose torchrun is killed would go on alone, and keep the run folder locked."""
    if sys.platform == "linux" and "TORCHELASTIC_RUN_ID" in os.environ:
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
