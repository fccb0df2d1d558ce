"""Finding the user's OpenGait."""

from __future__ import annotations

import inspect
import logging
import os
import sys
from importlib import import_module
from pathlib import Path

from ..errors import GoudaError
from .activate import install
from .hook import is_hooked

MAIN = "opengait/main.py"


class NoCheckout(GoudaError):
    """There is no OpenGait where it was looked for."""


def find_checkout(given: Path | None = None) -> Path:
    """The given folder, else OPENGAIT_ROOT, else the working directory if it is a checkout, else ~/OpenGait."""
    named = given or os.environ.get("OPENGAIT_ROOT") or ("." if Path(MAIN).is_file() else "~/OpenGait")
    root = Path(named).expanduser().absolute()
    if not (root / MAIN).is_file():
        raise NoCheckout(
            f"There is no OpenGait checkout at {root}. Get one from github.com/ShiqiYu/OpenGait, "
            "and name it with --opengait or OPENGAIT_ROOT."
        )
    return root


def require_plugin(root: Path) -> None:
    """Without the plugin, this checkout's main.py would ignore our blocks and train on the target's labels."""
    if not is_hooked() and b"opengait_gouda.install()" not in (root / MAIN).read_bytes():
        raise GoudaError("The plugin's start-up hook is missing from this Python. Install opengait-gouda with pip.")


def import_opengait(root: Path) -> None:
    """Make OpenGait's modules importable in this process, with the plugin on, as main.py has them."""
    install()
    if (code := str(root / "opengait")) not in sys.path:
        sys.path.insert(0, code)
    logging.getLogger("dinov2").setLevel(logging.ERROR)  # BigGait's note on xFormers concerns no other model.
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
