"""The `gouda` command. Each subcommand imports its machinery when it runs, so that help is instant."""

import atexit
import gc
import sys

from ..errors import GoudaError


def main() -> None:
    from .commands import app

    atexit.register(gc.freeze)  # Collecting torch's objects at exit takes half a second.
    try:
        app(prog_name="gouda")
    except GoudaError as error:
        sys.exit(f"gouda: {error}")
