"""How a process under torchrun ends: one message for a user's mistake, and no orphan."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from types import TracebackType

import torch.distributed as dist

from ...errors import GoudaError, Stopped


def end_plainly() -> None:
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if not isinstance(error, (GoudaError, Stopped)):
            usual(kind, error, trace)
            return
        _say_once(f"gouda: {error}")
        # Not through the interpreter's shutdown, which can wait for other ranks.
        os._exit(error.exit_code if isinstance(error, Stopped) else 1)

    sys.excepthook = hook


def _say_once(message: str) -> None:
    """The first rank to fail speaks. All then wait a moment for the rest, since torchrun kills them once one exits."""
    if not dist.is_initialized():
        print(message, file=sys.__stderr__, flush=True)
        return
    store = dist.distributed_c10d._get_default_store()
    key, deadline = f"gouda-{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", time.monotonic() + 3
    with suppress(RuntimeError):  # The store has gone with a rank that failed earlier, and has spoken.
        if store.add(f"{key}-failed", 1) == 1:
            print(message, file=sys.__stderr__, flush=True)  # torch.distributed buffers sys.stderr here.
        store.add(f"{key}-done", 1)
        while store.add(f"{key}-done", 0) < dist.get_world_size() and time.monotonic() < deadline:
            time.sleep(0.05)


def leave_group() -> None:
    """OpenGait never closes its process group. A thread of gloo's that is still busy at exit aborts the process."""
    if dist.is_initialized():
        time.sleep(0.2)  # That thread needs the GIL to free its last tensors, and closing joins it with the GIL held.
        dist.destroy_process_group()


def die_with_launcher() -> None:
    """A worker whose torchrun is killed would go on alone, and keep the run folder locked."""
    if sys.platform == "linux" and "TORCHELASTIC_RUN_ID" in os.environ:
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
