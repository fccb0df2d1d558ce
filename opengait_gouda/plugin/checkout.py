"""Finding the user's OpenGait."""

from __future__ import annotations

import inspect
import logging
import os
import sys
from importlib import import_module
from pathlib import Path

from ..errors import GoudaError

MAIN = "opengait/main.py"


def find_checkout(given: Path | None = None) -> Path:
    """The given folder, else OPENGAIT_ROOT, else the working directory if it is a checkout, else ~/OpenGait."""
    named = given or os.environ.get("OPENGAIT_ROOT") or ("." if Path(MAIN).is_file() else "~/OpenGait")
    root = Path(named).expanduser().absolute()
    if not (root / MAIN).is_file():
        raise GoudaError(
            f"There is no OpenGait checkout at {root}. Get one from github.com/ShiqiYu/OpenGait, "
            "and name it with --opengait or OPENGAIT_ROOT."
        )
    return root


def require_hook() -> None:
    """Without it, OpenGait would ignore our blocks and train on the target's labels."""
    if not any(getattr(finder, "__name__", "") == "OpenGaitFinder" for finder in sys.meta_path):
        raise GoudaError("The plugin's start-up hook is missing from this Python. Install opengait-gouda with pip.")


def import_opengait(root: Path) -> None:
    """Make OpenGait's modules importable in this process, with the plugin on, as main.py has them."""
    require_hook()
    sys.path.insert(0, str(root / "opengait"))
    logging.getLogger("dinov2").setLevel(logging.ERROR)  # BigGait's note on xFormers concerns no model that fits.
    try:
        import_module("modeling.models")
    except ModuleNotFoundError as error:
        raise GoudaError(f'OpenGait needs "{error.name}". Install opengait-gouda\'s "opengait" extra.') from error
    refuse_old_release()


def refuse_old_release() -> None:
    if "find_unused_parameters" not in inspect.signature(import_module("utils").get_ddp_module).parameters:
        raise GoudaError(
            "This OpenGait is too old: releases up to v2.0 cannot train a model with an unused classifier, and v1.1 "
            "lays embeddings out differently. Use its master branch; commit 0efafd4 is the one tested."
        )
