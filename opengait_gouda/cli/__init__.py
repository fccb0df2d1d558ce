"""The `gouda` command. Each subcommand imports its machinery when it runs, so that help is instant."""

import sys

from ..errors import GoudaError


def main() -> None:
    from .commands import app

    try:
        app(prog_name="gouda")
    except GoudaError as error:
        sys.exit(f"gouda: {error}")
