"""Overruling a run's choice of checkpoint."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from ..engine.run_folder import BEST, REPORT, SUMMARY
from ..errors import GoudaError
from ..evaluation.report import finished_run, write_report
from ..evaluation.stored_scores import restore_scores, withdraw_scores
from ..inference import open_run_model
from .match import target_cohort
from .running import claimed


def keep_checkpoint(run: Path, iteration: int, opengait: Path | None, log: Callable[[str], None]) -> str:
    """The model, summary and report change together. The old checkpoint and its scores stay in the folder."""
    folder = finished_run(run)
    with claimed(folder):
        folder.load_model(iteration)  # Nothing is touched if there is none.
        before = folder.read_json(SUMMARY)["selected_iteration"]
        if iteration == before:
            write_report(folder)
            return f"{folder.path / BEST} is iteration {iteration} already."
        (folder.path / REPORT).unlink(missing_ok=True)  # If this is cut short, no report is better than a wrong one.
        scores = withdraw_scores(folder)
        folder.keep(iteration)
        restore_scores(folder, like=scores)
        write_report(folder)
    try:
        target_cohort(open_run_model(run, None, opengait))
    except GoudaError as fault:
        log(f'"gouda match" will need the target on disk to set this checkpoint\'s threshold. {fault}')
    unscored = "" if "rank1" in folder.read_json(SUMMARY) else ' "gouda evaluate" scores it.'
    return f"{folder.path / BEST} is now iteration {iteration}, and iteration {before} is still kept.{unscored}"
