"""The subclass through which OpenGait's own run_train and run_test drive a run."""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from ..command_options import CommandOptions
from ..files import write_atomic
from .checkpoints import load_strictly
from .compat.devices import world
from .network import base_model, build_as, constructor, renamed
from .run_config import RunConfig
from .testing import Testing
from .training import Training


def adapting(run_config: RunConfig, command: CommandOptions) -> type:
    """A class of the same name as the configured model, whose weights have the same names too."""
    kind, host = run_config.model_class, base_model()

    class Adapting(Training, Testing, kind):  # type: ignore[misc, valid-type]
        # Whatever the model brings for its own training gives way to OpenGait's plain loop.
        __init__ = constructor(kind)
        run_train, run_test = staticmethod(host.run_train), staticmethod(host.run_test)
        train_step = host.train_step

        def build_network(self, model_cfg: dict[str, Any]) -> None:
            self.run_config, self.command = run_config, command
            build_as(self, run_config.source_dataset, super().build_network, model_cfg)

        def get_loader(self, data_cfg: dict[str, Any], train: bool = True) -> Any:
            """This runs before the weights are loaded, so the batches must wait until they are asked for."""
            return self.gouda_batches() if train else None

        def get_optimizer(self, optimizer_cfg: dict[str, Any]) -> None:
            """The run makes it."""

        def get_scheduler(self, scheduler_cfg: dict[str, Any]) -> Any:
            """The recipe sets the learning rates."""
            return import_module("utils").NoOp()

        def resume_ckpt(self, restore_hint: int | str) -> None:
            """A path stands for the source, and a number for one of this run's checkpoints."""
            load_strictly(self, run_config.source_weights, run_config.source_path)
            precision = run_config.settings.precision if self.training else "float32"
            self.gouda_encoder = run_config.encoder(self, world(), precision)
            self.wanted_iteration = restore_hint if isinstance(restore_hint, int) else None
            if self.training:
                del run_config.source_weights  # With a large classifier, this copy takes over a gigabyte.
                self.assemble_run()

        def reply(self, result: dict[str, Any]) -> None:
            """To the gouda command that started main.py, if one did."""
            if command.reply and world().rank == 0:
                write_atomic(Path(command.reply), json.dumps(result))

    return renamed(Adapting, kind)
