"""Starting OpenGait's main.py under torchrun."""

from __future__ import annotations

import json
import logging
import os
import signal
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.distributed import run as torchrun
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from ..command_options import CommandOptions
from .checkout import MAIN, find_checkout, require_plugin


def launch(
    config: Path,
    phase: str,
    command: CommandOptions,
    opengait: Path | None,
    processes: int | None,
    iteration: int | None = None,
) -> dict[str, Any]:
    """The run's summary or scores. If it fails, it has said why, and this process exits."""
    root = find_checkout(opengait)
    require_plugin(root)
    count = processes or max(1, torch.cuda.device_count())
    arguments = ["--cfgs", str(config.absolute()), "--phase", phase, "--log_to_file"]
    arguments += ["--iter", str(iteration)] if iteration else []
    with tempfile.TemporaryDirectory() as scratch:
        reply = Path(scratch, "reply.json")
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, torch.get_num_threads() // count))
        with _starting_in(root, {"OMP_NUM_THREADS": threads, **replace(command, reply=str(reply)).environment()}):
            _torchrun([*loopback(), "--nproc_per_node", str(count), MAIN, *arguments])
        return json.loads(reply.read_bytes()) if reply.exists() else {}


def _torchrun(arguments: list[str]) -> None:
    try:
        torchrun.main(arguments)
    except SignalException as stop:
        raise SystemExit(128 + stop.sigval) from None
    except ChildFailedError as failure:
        first = failure.get_first_failure()[1]
        killed = f"gouda: a worker was killed by {first.signal_name()}, perhaps for memory. The same command resumes."
        raise SystemExit(killed if first.exitcode < 0 else first.exitcode) from None


@contextmanager
def _starting_in(root: Path, variables: dict[str, str]) -> Iterator[None]:
    """The workers inherit this folder and environment. Afterwards, this process is as it was."""
    here, environment = os.getcwd(), dict(os.environ)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    os.environ.update(variables)
    os.chdir(root)
    logging.disable(logging.ERROR)  # torchrun's account of a failure would bury the worker's own message.
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        os.chdir(here)
        os.environ.clear()
        os.environ.update(environment)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def loopback() -> list[str]:
    """torchrun's options for a free port on this machine alone."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return ["--master_addr", "127.0.0.1", "--master_port", str(probe.getsockname()[1])]
