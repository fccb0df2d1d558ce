"""The list of commands, in the order in which they are used."""

from typing import Annotated

import typer

from .. import __version__
from . import adapting, using

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def gouda(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Adapt a gait model to new cameras without labels.

    Try "gouda demo". For your own data: init, check, run, evaluate, match.
    """


app.command()(adapting.demo)
app.command()(adapting.views)
app.command()(adapting.init)
app.command()(adapting.check)
app.command()(adapting.run)
app.command()(using.evaluate)
app.command()(using.report)
app.command()(using.compare)
app.command()(using.keep)
app.command()(using.embed)
app.command()(using.match)
