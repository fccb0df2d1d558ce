"""Calling the gouda command from a script, optionally with one of the baselines in place of the recipe."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opengait_gouda.plugin import launch


def gouda(command: str, config: Path, overrides: Sequence[str] = (), method: str = "paper") -> Any:
    options = [word for override in overrides for word in ("--set", override)]
    module, environment = "opengait_gouda", None
    if method != "paper":
        module = "tools.command"
        environment = {**os.environ, "BASELINE": method, "PYTHONPATH": str(Path(__file__).parents[1])}
    line = [sys.executable, "-m", module, command, str(config), "--json", *options]
    done = subprocess.run(line, stdout=subprocess.PIPE, env=environment, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


def _as_worker() -> None:
    """OpenGait's main.py, with the baseline registered under its recipe's name."""
    import runpy

    from opengait_gouda.engine.setup import RECIPES
    from tools import baselines

    recipe, replacement = baselines.RECIPES[os.environ["BASELINE"]]
    RECIPES[recipe] = replacement
    sys.path[0] = os.path.abspath("opengait")
    runpy.run_path("opengait/main.py", run_name="__main__")


if __name__ == "__main__":
    if "LOCAL_RANK" in os.environ:
        _as_worker()
    else:
        from opengait_gouda.cli import main

        launch.MAIN = os.path.abspath(__file__)
        main()
