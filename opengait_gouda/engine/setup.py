"""From sequences and a model to a run that is ready to start or resume."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import torch
from torch import nn

from ..config import Settings
from ..data.sequences import Sequences, survey
from ..errors import GoudaError
from ..views.estimate import Estimate, histogram
from ..views.sources import ESTIMATED, ViewSource
from ..views.table import read_table, write_table
from .encoder import Encoder
from .fast import FastRecipe
from .recipe import PaperRecipe, Recipe
from .run_folder import RunFolder
from .shutdown import on_first_rank
from .target import Target, describe_target, make_target

RECIPES: dict[str, type[Recipe]] = {"paper": PaperRecipe, "fast": FastRecipe}


def make_optimizer(module: nn.Module, settings: Settings) -> torch.optim.Adam:
    learnable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    if not learnable:
        raise GoudaError("The model has no parameter that requires a gradient, so there is nothing to adapt.")
    return torch.optim.Adam(
        learnable, settings.lr, weight_decay=settings.weight_decay, fused=learnable[0].is_cuda or None
    )


def run_identity(settings: Settings, source: nn.Module) -> dict[str, Any]:
    weights = _digest(value.cpu().double().numpy().tobytes() for value in source.state_dict().values())
    return {**settings.model_dump(include=set(Settings.model_fields)), "the source model's checksum": weights}


def prepare(
    settings: Settings,
    sequences: Sequences,
    subjects: Sequence[Hashable],
    views: ViewSource | Sequence[Estimate],
    encoder: Encoder,
    folder: RunFolder,
    log: Callable[[str], None],
) -> Target:
    """Read the target, find its views, and tie the folder to this model, data and settings."""
    group = encoder.group
    if settings.batch_triplets < group.size:
        raise GoudaError(f"gouda.batch_triplets is {settings.batch_triplets}, fewer than the {group.size} processes.")

    def bind(identity: dict[str, Any]) -> None:
        on_first_rank(group, lambda: folder.bind(identity))

    bind(run_identity(settings, encoder.module))
    encoder.probe(sequences.height, sequences.width)
    found = survey(sequences, group, encoder.workers)
    content = _digest([repr(list(sequences.names)).encode(), found.checksums.tobytes()])
    bind({"the data": f"{len(sequences)} sequences with checksum {content}"})

    if not isinstance(views, ViewSource):
        estimates = views
    elif views.name not in ESTIMATED:
        log(f"Views come from {views.name}.")
        estimates = views.views(sequences, group)
    else:
        table = folder.path / f"views-{views.name}-{_digest([repr((content, views.poses)).encode()])[:8]}.csv"
        log(f"Views come from {views.name}, and are kept in {table}.")
        if not on_first_rank(group, table.exists):
            estimated = dict(zip(sequences.names, views.views(sequences, group)))
            on_first_rank(group, lambda: write_table(table, estimated))
        estimates = read_table(table, sequences.names)

    target = make_target(sequences, found, estimates, subjects, settings)
    parts = (target.train, target.held_out)
    chosen = _digest(array.tobytes() for part in parts for array in (part.origin, part.length, part.views.numpy()))
    bind({"the checksum of the views and held-out subjects": chosen})
    log(f"{describe_target(target.counts)}\n{histogram(target.train.views.tolist())}")
    return target


def _digest(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:16]
