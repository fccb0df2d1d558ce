"""Using a model: loading it from its run folder, and embedding walks with it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .command_options import CommandOptions
from .compute.devices import best_device
from .compute.ranks import ProcessGroup
from .data.index import Entry
from .data.masks import HEIGHT, MAX_FRAMES
from .data.sequences import Sequences, open_sequences
from .data.survey import kind_of, survey
from .engine.encoder import Encoder
from .engine.run_folder import BEST, RunFolder
from .engine.weights import checksum, digest
from .errors import GoudaError, refuse
from .evaluation.embeddings_file import Embedded
from .evaluation.report import finished_run
from .evaluation.whole_walks import embed_whole
from .plugin.outcome import frame_limit
from .plugin.run_config import RunConfig
from .plugin.standalone import as_module, open_model
from .plugin.stored_config import bundled_config, config_of_run, with_checkpoint

Log = Callable[[str], None]


@dataclass(frozen=True)
class Model:
    """A network, with the way that its inputs are read."""

    encoder: Encoder
    read: Callable[..., Sequences]  # A root or arrays, and a layout.
    frame_limit: int = MAX_FRAMES
    run_config: RunConfig | None = None
    folder: RunFolder | None = None

    @cached_property
    def checksum(self) -> str:
        return checksum(self.encoder.module.state_dict())

    def embed(self, sequences: Sequences, log: Log, root: Path | None = None, judge: bool = False) -> Embedded:
        """Unreadable sequences are left out and named; with `judge`, bad tracks too. A copy is embedded again."""
        judge = judge and (self.run_config is None or self.run_config.settings.judge_tracks)
        found = survey(sequences, self.encoder.group, self.encoder.workers, judge)
        left_out = {at: cause for at, cause in found.left_out.items() if kind_of(cause) != "copy"}
        for at, cause in left_out.items():
            log(f"Left out {sequences.names[at]}: {cause}")
        if not found.left_out:  # Otherwise the notes would count the copies as left out.
            for note in found.notes:
                log(note)
        kept = np.array([at for at in range(len(sequences)) if at not in left_out])
        self.encoder.probe(sequences[int(kept[0])])
        return Embedded(
            names=[sequences.names[at] for at in kept],
            subjects=[sequences.subjects[at] for at in kept],
            embeddings=embed_whole(self.encoder, sequences, kept, found.lengths, self.frame_limit),
            model=self.checksum,
            root=str(root.absolute()) if root else "",
            stamps=[stamp(sequences.items[at]) for at in kept],
            left_out={sequences.names[at]: cause for at, cause in left_out.items()},
        )


def open_run_model(
    run: Path | None, config: Path | None = None, opengait: Path | None = None, device: torch.device | None = None
) -> Model:
    """The model of a finished run, or with no run the bundled one."""
    folder = None
    if run:
        run_config = config_of_run(run, CommandOptions(), config, opengait)
        folder = finished_run(run_config.folder.path)
        run_config = with_checkpoint(run_config, folder.path / BEST)
    elif config:
        raise GoudaError("A config describes a run. Name that run's folder too.")
    else:
        run_config = RunConfig(bundled_config(), Path())
    encoder = open_model(run_config, ProcessGroup(device=device or best_device()), opengait)
    return Model(encoder, run_config.read, frame_limit(run_config), run_config, folder)


def load_model(
    run: str | Path | None = None, *, config: str | Path | None = None, opengait: str | Path | None = None
) -> nn.Module:
    """A run's `best.pt` as a module for `embed` and `adapt`, on the CPU and in eval mode.

    Args:
        run: a run folder, or its config. With none, the bundled model.
        config: the run's config, if the run is from release 0.2.0 or before.
        opengait: the checkout, for one of OpenGait's models. By default it is found as the commands find it.
    """
    run_path, config_path, checkout = (Path(path) if path else None for path in (run, config, opengait))
    model = open_run_model(run_path, config_path, checkout, torch.device("cpu"))
    assert model.run_config is not None
    module = as_module(model.encoder).eval()
    vars(module)["gouda_config"] = (
        model.run_config.written
    )  # How its inputs are read, as plain data that can be copied.
    return module


def embed(
    model: nn.Module, sequences: str | Path | Sequence[Any], *, frame_height: int = HEIGHT
) -> tuple[list[str], Tensor]:
    """The name and the embedding [n, c, p] of each sequence, taken whole, as `gouda evaluate` scores them.

    Args:
        model: from `load_model`, or any module that `adapt` takes. It runs on the device that it is on.
        sequences: any folder that adaptation reads, down to one walk; or masks [t, h, w] in memory.
        frame_height: what a module of your own was trained on. One from `load_model` knows its own.

    An unreadable sequence in a folder is left out, with a warning.
    """
    source: Path | Sequence[Any]
    if isinstance(sequences, (str, Path)):
        source = Path(sequences).expanduser()
    elif len(sequences):
        source = [sequences] if getattr(sequences, "ndim", None) == 3 else sequences
    else:
        raise GoudaError("There are no sequences to embed.")
    in_use = _in_use(model, frame_height)
    with in_use.encoder.borrowed():
        walks = in_use.embed(in_use.read(source), lambda message: None)
    faults = [f"Left out {name}: {cause}" for name, cause in walks.left_out.items()]
    if not isinstance(source, Path):
        refuse(list(walks.left_out.values()))  # The rows would no longer be in step with the arrays.
    elif faults:
        warnings.warn("\n".join(faults), stacklevel=2)
    return walks.names, walks.embeddings


def stamp(item: Any) -> str:
    """A text that changes when a sequence's files do."""
    if not isinstance(item, Entry):
        return ""
    try:
        states = [os.stat(os.path.join(item.folder, file)) for file in item.files]
    except OSError:
        return ""
    return digest([repr([(file, at.st_size, at.st_mtime_ns) for file, at in zip(item.files, states)]).encode()])


def _in_use(module: nn.Module, frame_height: int) -> Model:
    group = ProcessGroup(device=next(module.parameters(), torch.empty(0)).device)
    if written := getattr(module, "gouda_config", None):
        run_config = RunConfig(written, Path())
        encoder = Encoder(module, group) if run_config.bundled else run_config.encoder(module, group, "float32")
        return Model(encoder, run_config.read, frame_limit(run_config))

    def read(source: Any) -> Sequences:
        if isinstance(source, Path):
            return open_sequences(source, height=frame_height)
        return Sequences(source, height=frame_height)

    return Model(Encoder(module, group), read)
