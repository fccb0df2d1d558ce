"""The benchmark command. A suite is a module here whose `measure(data)` yields the rows of a table."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Optional

import typer

from opengait_gouda.compute.devices import keep_freed_memory

from .results import markdown, rewrite_docs, store

SUITES = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef measure(" in path.read_text())


def main(
    suites: Annotated[Optional[list[str]], typer.Argument(help=f"Any of: {', '.join(SUITES)}.")] = None,
    data: Annotated[Path, typer.Option(help="The folder of CASIA-B-pkl, CASIA-C and PsyMo.")] = Path("data"),
) -> None:
    """Measure these suites, store the results, and rewrite the tables in the docs from all that are stored."""
    if unknown := set(suites or ()) - set(SUITES):
        raise typer.BadParameter(f"there is no suite {', '.join(unknown)}. Choose from {', '.join(SUITES)}.")
    keep_freed_memory()
    for suite in suites or ():
        rows = []
        for row in import_module(f"{__package__}.{suite}").measure(data.expanduser().absolute()):
            print(row, flush=True)
            rows.append(row)
        print(markdown(store(suite, rows)))
    rewrite_docs()


if __name__ == "__main__":
    typer.run(main)
