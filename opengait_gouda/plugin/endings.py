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

from ..errors import GoudaError, Stopped


def end_plainly() -> None:
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if not isinstance(error, (GoudaError, Stopped)):
            usual(kind, error, trace)
            return
        if _first_to_fail():
            print(f"gouda: {error}", file=sys.__stderr__, flush=True)  # torch.distributed buffers sys.stderr here.
        # Not through the interpreter's shutdown, which can wait for other ranks.
        os._exit(error.exit_code if isinstance(error, Stopped) else 1)

    sys.excepthook = hook


def _first_to_fail() -> bool:
    with suppress(RuntimeError, ValueError):
        store = dist.distributed_c10d._get_default_store()
        if store.add(f"gouda-faults-{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", 1) > 1:
            time.sleep(1)  # torchrun kills all ranks once one exits, so let the first finish speaking.
            return False
    return True


def leave_group() -> None:
    """OpenGait never closes its process group. A thread of gloo's that is still busy at exit aborts the process."""
    if dist.is_initialized():
        dist.destroy_process_group()
        time.sleep(0.2)


def die_with_launcher() -> None:
    """A worker whose torchrun is killed would go on alone, and keep the run folder locked."""
    if sys.platform == "linux" and "TORCHELASTIC_RUN_ID" in os.environ:
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
