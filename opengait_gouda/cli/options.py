"""What the commands share. Results go to standard output, and progress to standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Optional

import typer
from typer import Argument, Option

from ..errors import Stopped

Config = Annotated[Path, Argument(metavar="CONFIG", help="An OpenGait config with a gouda block.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Run = Annotated[Optional[Path], Option("--run", metavar="RUN", help="A run folder. Default: the bundled model.")]
OldConfig = Annotated[
    Optional[Path], Option("--config", metavar="CONFIG", help="The run's config, if the run is from 0.2.0 or before.")
]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Layout = Annotated[
    Optional[str], Option(help="What each folder level is, as in person/camera/track. Default: from the names.")
]
OpenGait = Annotated[
    Optional[Path], Option(help="The OpenGait checkout. Default: OPENGAIT_ROOT, this folder, or ~/OpenGait.")
]
Overrides = Annotated[
    Optional[list[str]],
    Option("--set", metavar="KEY=VALUE", help="Override the config, as in gouda.seed=1. Repeatable."),
]
Processes = Annotated[Optional[int], Option(min=1, help="Processes to start. Default: one for each GPU, or one.")]
Recipe = Annotated[Optional[str], Option(help="The name of a recipe. Default: the default recipe.")]
Views = Annotated[Optional[str], Option(help="folders, silhouettes or a table. Default: by the data set's name.")]


def say(message: str) -> None:
    print(message, file=sys.stderr)


def show(as_json: bool, result: Any, text: str) -> None:
    print(json.dumps(result, indent=2) if as_json else text)


@contextmanager
def computing() -> Iterator[None]:
    from ..compute.devices import keep_freed_memory

    keep_freed_memory()
    try:
        yield
    except Stopped as stop:
        say(f"gouda: {stop}")
        raise typer.Exit(stop.exit_code) from None
