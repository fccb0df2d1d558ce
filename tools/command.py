"""Calling the gouda command from a script."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def gouda(
    command: str, config: Path, overrides: Sequence[str] = (), environment: dict[str, str] | None = None
) -> Any:
    options = [word for override in overrides for word in ("--set", override)]
    line = [sys.executable, "-m", "opengait_gouda", command, str(config), "--json", *options]
    done = subprocess.run(line, stdout=subprocess.PIPE, env=environment, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return json.loads(done.stdout)
