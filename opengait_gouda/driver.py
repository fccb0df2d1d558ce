"""Adaptation for any `nn.Module`, with no OpenGait."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import nn

from .compute.ranks import ProcessGroup
from .data.sequences import Sequences, open_sequences
from .engine.assembly import assemble
from .engine.encoder import Encoder
from .engine.recipe import Recipe
from .engine.run import Adaptation
from .engine.run_folder import BEST, SUMMARY, RunFolder
from .errors import GoudaError
from .evaluation.publish import publish
from .recipes import RECIPES, parse_settings
from .views.estimate import Estimate
from .views.sources import ViewSource, default_source, given_views

_LOGGER = logging.getLogger("opengait_gouda")


def adapt(
    model: nn.Module,
    sequences: str | Path | Sequence[Any] | Sequences,
    views: str | Path | ArrayLike | Sequence[Estimate] | Mapping[str, Estimate] | ViewSource | None = None,
    *,
    subjects: Sequence[Hashable] | None = None,
    layout: str | None = None,
    output: str | Path | None = None,
    iteration: int | None = None,
    workers: int = 1,
    log: Callable[[str], None] = _LOGGER.info,
    recipe_class: type[Recipe] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Adapt `model` in place, on the device that it is on, and return the run's summary.

    Args:
        model: takes silhouettes [n, t, 64, 44] from 0 to 1, and gives embeddings [n, c] or [n, c, p].
        sequences: a folder, all of which is adapted on, or masks [t, h, w] in memory.
        views: an angle for each sequence (NaN if unknown), what `estimate_views` gave, the name of a source, or the
            path of a table. By default, folders for the data sets that are named by angle, and otherwise silhouettes.
        subjects: whose each sequence is, used only to hold out the last ones. By default the person's folder,
            or in memory the sequence itself.
        layout: what the folder levels mean, such as "camera/track". By default it is inferred.
        output: a run folder for best.pt, summary.json and report.html. A run that it holds is resumed.
        iteration: the kept state to resume from. By default the latest.
        workers: threads that read ahead.
        log: takes each line of progress.
        recipe_class: a `Recipe` of your own, in place of the one that `recipe` names.
        settings: any key of the `gouda` block that is not a path, such as `recipe="paper"` or `seed=1`.

    The model ends with the selected weights; if the run fails, with the ones that it came with.
    """
    chosen = parse_settings(settings, "adapt", recipe_class)
    root = None
    if isinstance(sequences, (str, Path)):
        root = Path(sequences).expanduser()
        sequences = open_sequences(root, layout=layout, height=chosen.frame_height)
    elif not isinstance(sequences, Sequences):
        sequences = Sequences(sequences, height=chosen.frame_height)
    people = None if subjects is None else list(subjects.tolist() if hasattr(subjects, "tolist") else subjects)
    if people is not None and len(people) != len(sequences):
        raise GoudaError(f"There are {len(sequences)} sequences and {len(people)} subjects. Give one for each.")
    source = _view_source(views, root, sequences)

    device = next(model.parameters(), torch.empty(0)).device
    encoder = Encoder(model, ProcessGroup(device=device), precision=chosen.precision, workers=workers)
    with ExitStack() as stack:
        folder = RunFolder(Path(output or stack.enter_context(tempfile.TemporaryDirectory())).expanduser())
        folder.claim()
        stack.callback(folder.release)
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.enter_context(encoder.borrowed())
        recipe = recipe_class or RECIPES[chosen.recipe]
        drive(assemble(recipe, chosen, sequences, source, encoder, folder, log, subjects=people, iteration=iteration))
        model.load_state_dict(folder.load(BEST)["model"])
        if output:
            publish(folder, sequences, encoder)
        return folder.read_json(SUMMARY)


def drive(run: Adaptation) -> None:
    """What OpenGait's run_train does for the plugin."""
    with closing(run.batches()) as batches:
        for batch in batches:
            loss, _ = run.loss(run.embed(batch), batch)
            run.optimizer.zero_grad()
            loss.backward()
            run.optimizer.step()
            run.stepped()


def _view_source(views: Any, root: Path | None, sequences: Sequences) -> ViewSource | list[Estimate]:
    if isinstance(views, ViewSource):
        return views
    if views is None or isinstance(views, (str, Path)):
        dataset = root.resolve().name if root else None
        return ViewSource(str(views or default_source(dataset)), root, dataset)
    return given_views(views, sequences.names)
