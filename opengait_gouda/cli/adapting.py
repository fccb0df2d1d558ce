"""The commands that lead to an adapted model."""

import os
from pathlib import Path
from typing import Annotated, Optional

import typer
from typer import Argument, Option

from ..errors import GoudaError
from . import options
from .options import computing, say, show


def demo(
    data: Annotated[
        Optional[Path], Option(metavar="ROOT", help="A folder of subject/type/view. Default: generated.")
    ] = None,
    partition: Annotated[Optional[Path], Option(help="An OpenGait partition. Default: the first 60% adapt.")] = None,
    recipe: options.Recipe = None,
    views: options.Views = None,
    out: Annotated[Optional[Path], Option(metavar="DIR", help="The run folder. Default: in gouda-demo/.")] = None,
    seed: Annotated[int, Option(min=0, help="Picks the walkers and the batches.")] = 0,
    as_json: options.Json = False,
) -> None:
    """Adapt and score the bundled model. Needs no OpenGait, download or GPU.

    \b
    gouda demo
    gouda demo --data CASIA-B-pkl
    """
    from ..demo import demo as run_demo
    from ..evaluation.scores import describe

    with computing():
        summary = run_demo(out, recipe, data, partition, views, seed, say)
    lines = [
        describe(summary),
        "Cross-view Rank-1: {direct:.1f}% before, {adapted:.1f}% after".format(**summary["rank1"]),
        "SC (lower is less view-biased): {direct:.2f} before, {adapted:.2f} after".format(**summary["sc"]),
        "The model is {best}, and the report is {report}".format(**summary),
    ]
    show(as_json, summary, "\n".join(lines))


def init(
    data: Annotated[Path, Option(metavar="ROOT", help="The target: folders of people, or of unlabelled tracks.")],
    out: Annotated[Path, Option(metavar="NEW.yaml", help="The config to write.")],
    config: Annotated[Optional[Path], Option(metavar="SRC.yaml", help="The config that trained the source.")] = None,
    checkpoint: Annotated[Optional[Path], Option(metavar="SRC.pt", help="Default: the bundled model.")] = None,
    earlier: Annotated[
        Optional[Path], Option("--from", metavar="RUN", help="Go on from this run's model, and leave the run alone.")
    ] = None,
    test_data: Annotated[
        Optional[Path], Option(metavar="DIR", help="Labelled people to score. All of ROOT then adapts.")
    ] = None,
    partition: Annotated[Optional[Path], Option(help="An OpenGait partition. Default: one is made.")] = None,
    layout: options.Layout = None,
    labelled: Annotated[
        Optional[list[str]],
        Option(metavar="PERSON", help="A person in ROOT whose label adaptation may use. Never scored. Repeatable."),
    ] = None,
    views: options.Views = None,
    recipe: options.Recipe = None,
    opengait: options.OpenGait = None,
) -> None:
    """Write a config that adapts a checkpoint to a folder.

    \b
    gouda init --config gaitset.yaml --checkpoint GaitSet-40000.pt --data masks --out mine.yaml
    gouda init --data tracks --layout camera/track --test-data people --out mine.yaml
    gouda init --from runs/mine --data more --out more.yaml
    """
    from ..workflow.new_config import Target, choose_source, write_config

    source = choose_source(config, checkpoint, earlier, opengait)
    target = Target(data, test_data, partition, layout, labelled or [], views)
    print(write_config(source, target, out, recipe, opengait))


def check(
    config: options.Config,
    overrides: options.Overrides = None,
    opengait: options.OpenGait = None,
    as_json: options.Json = False,
) -> None:
    """Find every fault, and estimate the cost, before training.

    \b
    gouda check mine.yaml --set gouda.holdout=20
    """
    from ..command_options import CommandOptions
    from ..plugin.check import check_config
    from ..plugin.plan import describe

    with computing():
        plan = check_config(config, CommandOptions(overrides or [], os.getcwd()), opengait)
    show(as_json, plan, describe(plan))
    raise typer.Exit(1 if plan["faults"] else 0)


def run(
    config: options.Config,
    phase: Annotated[str, Option(help="train adapts, or resumes; test scores.")] = "train",
    iteration: Annotated[
        int, Option("--iter", min=0, help="A checkpoint to resume or score. Default: the latest or best.")
    ] = 0,
    seeds: Annotated[
        Optional[int], Option(min=1, metavar="N", help="Run N seeds in OUTPUT-seedK, score each, and compare them.")
    ] = None,
    overrides: options.Overrides = None,
    processes: options.Processes = None,
    opengait: options.OpenGait = None,
    as_json: options.Json = False,
) -> None:
    """Adapt, or resume, on the devices present.

    It starts OpenGait's own main.py, unless the model is the bundled one.

    \b
    gouda run mine.yaml
    gouda run mine.yaml --set gouda.seed=1 --set gouda.output=runs/seed1
    gouda run mine.yaml --seeds 3
    """
    from ..evaluation.comparison import as_records, compare_runs, formatted
    from ..workflow.running import Runner, describe

    if phase not in ("train", "test"):
        raise GoudaError(f'--phase is train or test, not "{phase}".')
    if seeds and (phase == "test" or iteration):
        raise GoudaError("--seeds adapts and scores whole runs, so it takes neither --phase test nor --iter.")
    runner = Runner(config, overrides or [], processes, opengait, say)
    with computing():
        if seeds:
            rows = compare_runs(runner.over_seeds(seeds))
            show(as_json, as_records(rows), formatted(rows, "text").rstrip())
        elif result := runner.run(phase, iteration or None):
            show(as_json, result, describe(result))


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
    force: options.Force = False,
    as_json: options.Json = False,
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
    with computing():
        in_use = None if pickle is None else [pickle]
        found = estimate_views(root, source, dataset=dataset, mhformer_checkpoint=checkpoint, data_in_use=in_use)
    write_table(out, found)
    least = Settings.model_fields["min_confidence"].default
    usable = [estimate.view for estimate in found.values() if estimate.usable(least)]
    counts = {
        "table": str(out),
        "sequences": len(found),
        "unreliable": len(found) - len(usable),
        "turning": sum(bool(estimate.stretches) for estimate in found.values()),
    }
    text = "Wrote {table}: {sequences:,} sequences, {unreliable:,} unreliable, {turning:,} turning.".format(**counts)
    show(as_json, counts, f"{text}\n{histogram(usable)}")
