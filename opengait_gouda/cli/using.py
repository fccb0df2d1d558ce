"""The commands for a model once it is adapted."""

import os
from pathlib import Path
from typing import Annotated, Optional

from typer import Argument, Option

from ..errors import GoudaError
from . import options
from .options import computing, say, show


def evaluate(
    run: Annotated[Path, Argument(metavar="RUN_OR_CONFIG", help="A run folder, or the config that made it.")],
    data: Annotated[
        Optional[Path], Option(metavar="DIR", help="Labelled people to score. Default: the run's test set.")
    ] = None,
    iteration: Annotated[
        Optional[int], Option("--iter", min=0, help="A kept checkpoint. Default: that of best.pt.")
    ] = None,
    protocol: Annotated[
        Optional[str], Option(help="Such as cross-camera, cross-view or casia-b. Default: what the folders fit.")
    ] = None,
    layout: options.Layout = None,
    other_people: Annotated[
        bool, Option("--other-people", help="DIR's people are not those adapted on, though their names may be.")
    ] = False,
    export: Annotated[Optional[Path], Option(metavar="FILE.npz", help="Also save both models' embeddings.")] = None,
    force: Annotated[
        bool, Option("--force", help="Replace the export, and show these scores in the report in place of others.")
    ] = False,
    config: options.OldConfig = None,
    overrides: options.Overrides = None,
    processes: options.Processes = None,
    opengait: options.OpenGait = None,
    as_json: options.Json = False,
) -> None:
    """Score the source model beside the adapted one.

    \b
    gouda evaluate runs/mine
    gouda evaluate runs/mine --data people --iter 300
    gouda evaluate casia.yaml --protocol novel-view --export embeddings.npz
    """
    from ..command_options import CommandOptions
    from ..workflow.running import describe, evaluate_run

    if not data and (layout or other_people):
        raise GoudaError("--layout and --other-people describe the folder given with --data. Add that.")
    command = CommandOptions(
        overrides or [],
        os.getcwd(),
        protocol,
        export=str(export.absolute()) if export else None,
        replace=force,
        data=str(data.absolute()) if data else None,
        layout=layout,
        other_people=other_people,
        iteration=iteration,
    )
    with computing():
        result = evaluate_run(run, command, config, processes, opengait, say)
    show(as_json, result, describe(result))


def report(folder: options.RunFolder) -> None:
    """Rebuild a run's report.html.

    \b
    gouda report runs/mine
    """
    from ..evaluation.report import finished_run, write_report

    print(write_report(finished_run(folder)))


def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")],
    style: Annotated[Optional[str], Option("--format", help="text, csv or latex. Default: by --out's ending.")] = None,
    out: Annotated[Optional[Path], Option(metavar="FILE", help="Save the table, as .csv, .tex or text.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """One table over runs, with the mean and spread of those that differ only by seed.

    \b
    gouda compare runs/*
    gouda compare runs/* --out table.tex
    """
    from ..evaluation.comparison import as_records, compare_runs, formatted
    from ..files import write_atomic
    from ..workflow.outputs import refuse_existing

    rows = compare_runs(runs)
    if out:
        refuse_existing([out], force)
        write_atomic(out, formatted(rows, style or {".csv": "csv", ".tex": "latex"}.get(out.suffix.lower(), "text")))
    show(as_json, as_records(rows), formatted(rows, "text" if out else style or "text").rstrip("\n"))


def keep(
    run: options.RunFolder,
    iteration: Annotated[int, Option("--iter", min=0, help="A kept checkpoint; 0 is the source model.")],
    opengait: options.OpenGait = None,
) -> None:
    """Overrule the selection: make that checkpoint the run's best.pt.

    \b
    gouda keep runs/mine --iter 300
    """
    from ..workflow.keep import keep_checkpoint

    with computing():
        print(keep_checkpoint(run, iteration, opengait, say))


def embed(
    root: Annotated[Path, Argument(metavar="ROOT", help="Any folder that adaptation reads, or one walk.")],
    out: Annotated[Path, Option(metavar="FILE.npz", help="Takes the arrays sequence and embedding [n, c, p].")],
    run: options.Run = None,
    layout: options.Layout = None,
    force: options.Force = False,
    config: options.OldConfig = None,
    opengait: options.OpenGait = None,
) -> None:
    """Save the embedding of each sequence. No labels are needed.

    \b
    gouda embed people --run runs/mine --out people.npz
    """
    from ..evaluation.embeddings_file import write_embeddings
    from ..inference import open_run_model
    from ..workflow.outputs import refuse_existing

    refuse_existing([out], force)
    with computing():
        model = open_run_model(run, config, opengait)
        walks = model.embed(model.read(root, layout), say, root)
    write_embeddings(out, walks)
    print(f"Wrote {out}: embedding {list(walks.embeddings.shape)}.")


def match(
    gallery: Annotated[
        Path, Option(metavar="DIR", help='A folder for each enrolled person, or their .npz from "gouda embed".')
    ],
    probe: Annotated[Path, Option(metavar="DIR", help="The walks to identify, one walk, or their .npz.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table. A page of pictures goes beside it.")],
    run: options.Run = None,
    top: Annotated[int, Option(min=1, help="People to list for each probe.")] = 5,
    false_match_rate: Annotated[float, Option(help="The share of strangers that may pass the threshold.")] = 0.01,
    strangers: Annotated[
        Optional[Path],
        Option(metavar="DIR", help="Walks of people who are not enrolled, to set the threshold. Default: the target."),
    ] = None,
    threshold: Annotated[Optional[float], Option(min=-1, max=1, help="Set the similarity to pass yourself.")] = None,
    layout: Annotated[Optional[str], Option(help="The gallery's folder levels, as in camera/person/track.")] = None,
    force: options.Force = False,
    config: options.OldConfig = None,
    opengait: options.OpenGait = None,
    as_json: options.Json = False,
) -> None:
    """Rank the enrolled people for each probe, or say "nobody".

    A match is a lead, and not proof of identity.

    \b
    gouda match --run runs/mine --gallery people --probe today --out matches.csv
    """
    from ..inference import open_run_model
    from ..workflow.match import Cutoff, match_walks
    from ..workflow.outputs import refuse_existing

    if out.suffix.lower() == ".html":
        raise GoudaError("--out names the table, such as matches.csv. The page is written beside it.")
    page = out.with_suffix(".html")
    refuse_existing([out, page], force)
    cutoff = Cutoff(false_match_rate, strangers, threshold)
    with computing():
        model = open_run_model(run, config, opengait)
        matches = match_walks(model, gallery, probe, top, cutoff, layout, out.parent, say)
        matches.write_table(out)
        matches.write_page(page, model)
    show(as_json, matches.as_json(), f"{matches.describe()}\nTable: {out}\nPage:  {page}")
