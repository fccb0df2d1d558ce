"""Adaptation for any `nn.Module`, with no OpenGait."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import nn

from .compute.ranks import ProcessGroup
from .config import Settings, parse
from .data.index import scan
from .data.sequences import Sequences
from .engine.encoder import Encoder
from .engine.recipe import Recipe
from .engine.run import Adaptation
from .engine.run_folder import BEST, SUMMARY, RunFolder
from .engine.setup import RECIPES, make_optimizer, prepare
from .errors import GoudaError
from .evaluation.report import write_report
from .views.estimate import Estimate
from .views.sources import ViewSource, default_source

_LOGGER = logging.getLogger("opengait_gouda")


def adapt(
    model: nn.Module,
    sequences: str | Path | Sequence[Any] | Sequences,
    views: str | Path | ArrayLike | Sequence[Estimate] | ViewSource | None = None,
    *,
    subjects: Sequence[Hashable] | None = None,
    output: str | Path | None = None,
    workers: int = 1,
    log: Callable[[str], None] = _LOGGER.info,
    recipe_class: type[Recipe] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Adapt `model` in place, on the device that it is on, and return the run's summary.

    Args:
        model: takes silhouettes [n, t, 64, 44] from 0 to 1, and gives embeddings [n, c] or [n, c, p].
        sequences: a folder, all of which is adapted on, or masks [t, h, w] in memory.
        views: an angle for each sequence (NaN if unknown), "folders", "silhouettes", or the path of a table.
            By default, folders for the data sets that are named by angle, and otherwise silhouettes.
        subjects: whose each sequence is, used only to hold out the last ones. By default the top-level
            folder, or in memory the sequence itself.
        output: a run folder for best.pt, summary.json and report.html. A run that it holds is resumed.
        workers: threads that read ahead.
        log: takes each line of progress.
        recipe_class: a `Recipe` of your own, in place of the one that `recipe` names.
        settings: any key of the `gouda` block that is not a path, such as `recipe="fast"` or `lr=1e-4`.

    The model ends with the selected weights; if the run fails, with the ones that it came with.
    """
    chosen = parse(Settings, settings, "adapt")
    root = None
    if isinstance(sequences, (str, Path)):
        root = Path(sequences).expanduser()
        sequences = scan(root)
    if not isinstance(sequences, Sequences):
        sequences = Sequences(sequences, height=chosen.frame_height)
    people = [name.partition("/")[0] for name in sequences.names] if subjects is None else _as_list(subjects)
    source = _view_source(views, root)
    for what, given in (("subjects", people), ("views", source)):
        if isinstance(given, list) and (len(given) != len(sequences) or not given):
            raise GoudaError(f"There are {len(sequences)} sequences and {len(given)} {what}. Give one for each.")

    device = next(model.parameters(), torch.empty(0)).device
    encoder = Encoder(model, ProcessGroup(device=device), precision=chosen.precision, workers=workers)
    optimizer = make_optimizer(model, chosen)
    with ExitStack() as stack:
        folder = RunFolder(Path(output or stack.enter_context(tempfile.TemporaryDirectory())).expanduser())
        folder.claim()
        stack.callback(folder.release)
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.enter_context(encoder.borrowed())
        target = prepare(chosen, sequences, people, source, encoder, folder, log)
        recipe = (recipe_class or RECIPES[chosen.recipe])(chosen, target.train, encoder)
        run = Adaptation(chosen, target, recipe, optimizer, folder, log)
        run.resume()
        with closing(run.batches()) as batches:
            for batch in batches:
                loss, _ = run.loss(run.embed(batch), batch)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                run.stepped(run.iteration + 1)
        model.load_state_dict(folder.load(BEST)["model"])
        if output:
            write_report(folder)
        return folder.read_json(SUMMARY)


def _as_list(values: Any) -> list[Any]:
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _view_source(views: Any, root: Path | None) -> ViewSource | list[Estimate]:
    if isinstance(views, ViewSource):
        return views
    if views is None or isinstance(views, (str, Path)):
        dataset = root.resolve().name if root else None
        return ViewSource(str(views or default_source(dataset)), root, dataset)
    return [view if isinstance(view, Estimate) else Estimate(float(view), 1.0) for view in _as_list(views)]
