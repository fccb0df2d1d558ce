"""Arguments in, results out. Progress goes to standard error."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Optional

import typer
from typer import Argument, Option

from .. import __version__
from ..errors import GoudaError, Stopped

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Config = Annotated[Path, Argument(metavar="CONFIG", help="An OpenGait config with a gouda block.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
OpenGait = Annotated[
    Optional[Path], Option(help="The OpenGait checkout. Default: OPENGAIT_ROOT, this folder, or ~/OpenGait.")
]
Overrides = Annotated[
    Optional[list[str]],
    Option("--set", metavar="KEY=VALUE", help="Override the config, as in gouda.lr=1e-4. Repeatable."),
]
Processes = Annotated[Optional[int], Option(min=1, help="Processes to start. Default: one for each GPU, or one.")]
Views = Annotated[Optional[str], Option(help="folders, silhouettes or a table. Default: by the data set's name.")]


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def _show(as_json: bool, result: Any, text: str) -> None:
    print(json.dumps(result, indent=2) if as_json else text)


@contextmanager
def _computing() -> Iterator[None]:
    from ..compute.devices import keep_freed_memory

    keep_freed_memory()
    try:
        yield
    except Stopped as stop:
        _say(f"gouda: {stop}")
        raise typer.Exit(stop.exit_code) from None


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def gouda(
    version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Adapt a gait model to new cameras without labels.

    Try "gouda demo". For your own data: init, check, run, evaluate.
    """


@app.command()
def demo(
    data: Annotated[
        Optional[Path], Option(metavar="ROOT", help="A folder of subject/type/view. Default: generated.")
    ] = None,
    partition: Annotated[Optional[Path], Option(help="An OpenGait partition. Default: the first 60% adapt.")] = None,
    recipe: Annotated[str, Option(help="paper or fast.")] = "paper",
    views: Views = None,
    out: Annotated[Optional[Path], Option(metavar="DIR", help="The run folder. Default: in gouda-demo/.")] = None,
    seed: Annotated[int, Option(min=0, help="Picks the walkers and the batches.")] = 0,
    as_json: Json = False,
) -> None:
    """Adapt and score the bundled model. Needs no OpenGait, download or GPU.

    \b
    gouda demo
    gouda demo --data CASIA-B-pkl --recipe fast
    """
    from ..demo import demo as run_demo
    from ..evaluation.scoring import describe

    named = [
        data.resolve().name if data else "walkers",
        recipe,
        *([Path(views).stem] if views else []),
        f"seed{seed}",
    ]
    out = out or Path("gouda-demo", "-".join(named))
    with _computing():
        summary = run_demo(out, recipe, data, partition, views, seed, _say)
    lines = [
        describe(summary),
        "Cross-view Rank-1: {direct:.1f}% before, {adapted:.1f}% after".format(**summary["rank1"]),
        "SC (lower is less view-biased): {direct:.2f} before, {adapted:.2f} after".format(**summary["sc"]),
        f"The model is {out / 'best.pt'}, and the report is {out / 'report.html'}",
    ]
    _show(as_json, summary, "\n".join(lines))


@app.command()
def init(
    data: Annotated[Path, Option(metavar="ROOT", help="The target: subject/type/view, or a flat folder of tracks.")],
    out: Annotated[Path, Option(metavar="NEW.yaml", help="The config to write.")],
    config: Annotated[Optional[Path], Option(metavar="SRC.yaml", help="The config that trained the source.")] = None,
    checkpoint: Annotated[Optional[Path], Option(metavar="SRC.pt", help="Default: the bundled model.")] = None,
    partition: Annotated[Optional[Path], Option(help="An OpenGait partition. Default: one is made.")] = None,
    views: Views = None,
) -> None:
    """Write a config that adapts a checkpoint to a folder.

    \b
    gouda init --config gaitset.yaml --checkpoint GaitSet-40000.pt --data masks --out mine.yaml
    gouda init --data masks --out mine.yaml
    """
    from ..plugin.new_config import write_config

    print(write_config(config, checkpoint, data, out, partition, views))


@app.command()
def check(config: Config, overrides: Overrides = None, opengait: OpenGait = None, as_json: Json = False) -> None:
    """Find every fault, and estimate the cost, before training.

    \b
    gouda check mine.yaml --set gouda.recipe=paper
    """
    from ..plugin.check import check_config, describe
    from ..request import Request

    with _computing():
        plan = check_config(config, Request(overrides or [], os.getcwd()), opengait)
    _show(as_json, plan, describe(plan))
    raise typer.Exit(1 if plan["faults"] else 0)


@app.command()
def run(
    config: Config,
    phase: Annotated[str, Option(help="train adapts, or resumes; test scores.")] = "train",
    iteration: Annotated[
        int, Option("--iter", min=0, help="A checkpoint to resume or score. Default: the latest or best.")
    ] = 0,
    overrides: Overrides = None,
    processes: Processes = None,
    opengait: OpenGait = None,
    as_json: Json = False,
) -> None:
    """Start OpenGait's own main.py, on the devices present.

    \b
    gouda run mine.yaml
    gouda run mine.yaml --set gouda.seed=1 --set gouda.output=runs/seed1
    """
    from ..plugin.launch import launch

    if phase not in ("train", "test"):
        raise GoudaError(f'--phase is train or test, not "{phase}".')
    result = launch(config, phase, opengait, processes, iteration, overrides or [])
    if result:
        _show(as_json, result, f"Model:  {result['best']}\nReport: {result['report']}")


@app.command()
def evaluate(
    config: Config,
    protocol: Annotated[
        Optional[str],
        Option(
            help="casia-b, novel-view, oumvlp, gait3d, grew, grew-star or cross-view. Default: what the folders fit."
        ),
    ] = None,
    export: Annotated[Optional[Path], Option(metavar="FILE.npz", help="Also save both models' embeddings.")] = None,
    overrides: Overrides = None,
    processes: Processes = None,
    opengait: OpenGait = None,
    as_json: Json = False,
) -> None:
    """Score the source model beside the adapted one: Rank-k and mAP.

    \b
    gouda evaluate mine.yaml --export embeddings.npz
    gouda evaluate casia.yaml --protocol novel-view
    """
    from ..evaluation.scoring import describe
    from ..plugin.launch import launch

    result = launch(config, "test", opengait, processes, 0, overrides or [], protocol, export)
    if not result:
        raise GoudaError(f'{config} has no "gouda:" block, so there is no adapted model to compare.')
    _show(as_json, result, f"{describe(result)}\nReport: {result['report']}")


@app.command()
def views(
    root: Annotated[Path, Argument(metavar="ROOT", help="The silhouettes; for the last three sources, the poses.")],
    source: Annotated[
        Optional[str],
        Option("--from", metavar="SOURCE", help="folders, silhouettes, a table, keypoints, pose3d or mhformer."),
    ] = None,
    out: Annotated[Path, Option(help="The table to write.")] = Path("views.csv"),
    dataset: Annotated[Optional[str], Option(help="Whose folder names these are. Default: ROOT's name.")] = None,
    checkpoint: Annotated[Optional[str], Option(help="MHFormer's weights: a path or URL.")] = None,
    pickle: Annotated[Optional[int], Option(min=0, help="Which of a folder's pickles has the masks, from 0.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the table if it exists.")] = False,
    as_json: Json = False,
) -> None:
    """Estimate each sequence's viewing angle, and write a table.

    0 walks toward the camera, 90 to image left, 180 away, 270 to image right.

    \b
    gouda views masks --from silhouettes --out views.csv
    gouda views poses --from keypoints --out views.csv
    """
    from ..config import Settings
    from ..views.estimate import histogram
    from ..views.sources import estimate_views
    from ..views.table import write_table

    if out.exists() and not force:
        raise GoudaError(f"{out} exists, and may hold your corrections. Choose another --out, or add --force.")
    with _computing():
        in_use = None if pickle is None else [pickle]
        found = estimate_views(root, source, dataset=dataset, mhformer_checkpoint=checkpoint, data_in_use=in_use)
    write_table(out, found)
    usable = [
        estimate.view for estimate in found.values() if estimate.usable(Settings.model_validate({}).min_confidence)
    ]
    counts = {
        "table": str(out),
        "sequences": len(found),
        "unreliable": len(found) - len(usable),
        "turning": sum(bool(estimate.stretches) for estimate in found.values()),
    }
    text = "Wrote {table}: {sequences:,} sequences, {unreliable:,} unreliable, {turning:,} turning.".format(**counts)
    _show(as_json, counts, f"{text}\n{histogram(usable)}")


@app.command()
def report(folder: Annotated[Path, Argument(metavar="RUN", help="A run folder.")]) -> None:
    """Rebuild a run's report.html.

    \b
    gouda report runs/mine
    """
    from ..engine.run_folder import RunFolder
    from ..evaluation.report import write_report

    print(write_report(RunFolder(folder)))
