"""Starting OpenGait's main.py under torchrun."""

from __future__ import annotations

import json
import logging
import os
import socket
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch.distributed import run as torchrun
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from ..request import Request
from .checkout import MAIN, find_checkout, require_plugin
from .config_file import read_config


def launch(
    config: Path,
    phase: str,
    opengait: Path | None,
    processes: int | None,
    iteration: int,
    overrides: list[str],
    protocol: str | None = None,
    export: Path | None = None,
) -> dict[str, Any]:
    """The run's summary or scores. If it fails, it has said why, and this process exits."""
    root, config = find_checkout(opengait), config.absolute()
    require_plugin(root)
    with tempfile.TemporaryDirectory() as scratch:
        reply = Path(scratch, "reply.json")
        request = Request(overrides, os.getcwd(), protocol, export and str(export.absolute()), reply=str(reply))
        read_config(config, request)  # A typing mistake need not wait for OpenGait to start.
        count = processes or max(1, torch.cuda.device_count())
        os.environ.update(request.environment())
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // count)))
        os.chdir(root)
        logging.disable(logging.ERROR)  # torchrun's account of a failure would bury the worker's own message.
        arguments = [
            "--cfgs",
            str(config),
            "--phase",
            phase,
            "--log_to_file",
            *(["--iter", str(iteration)] if iteration else []),
        ]
        try:
            torchrun.main([*loopback(), "--nproc_per_node", str(count), MAIN, *arguments])
        except SignalException as stop:
            raise SystemExit(128 + stop.sigval) from None
        except ChildFailedError as failure:
            first = failure.get_first_failure()[1]
            killed = (
                f"gouda: a worker was killed by {first.signal_name()}, perhaps for memory. The same command resumes."
            )
            raise SystemExit(killed if first.exitcode < 0 else first.exitcode) from None
        return json.loads(reply.read_bytes()) if reply.exists() else {}


def loopback() -> list[str]:
    """torchrun's options for a free port on this machine alone."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return ["--master_addr", "127.0.0.1", "--master_port", str(probe.getsockname()[1])]
