"""Turning a config with our blocks into the config and the model class that OpenGait runs."""

from __future__ import annotations

import atexit
import gc
from pathlib import Path
from types import ModuleType
from typing import Any

from ..body_shape.config import NovelViewBlock
from ..command_options import CommandOptions
from ..compute.devices import has_bfloat16, keep_freed_memory
from ..config import parse
from .adapting import adapting
from .body_shape import keep_novel_views, network_class
from .compat.devices import world
from .compat.shutdown import end_together
from .config_file import merged
from .host_config import host_config
from .run_config import RunConfig


def apply_blocks(
    models: ModuleType, written: dict[str, Any], defaults: dict[str, Any], config: Path, command: CommandOptions
) -> dict[str, Any]:
    end_together()
    atexit.register(gc.freeze)  # As in the gouda command.
    keep_freed_memory()
    if "gouda" in written:
        group, run_config = world(), RunConfig(written, config)
        model = adapting(run_config, command)
        float16 = group.device.type == "cuda" and not has_bfloat16(group.device)
        cfgs = host_config(run_config, defaults, group.size, float16)
        group.on_first(run_config.folder.claim)
        setattr(models, run_config.model, model)
        return cfgs

    cfgs = merged(defaults, written)
    if "novel_view" in cfgs:
        keep_novel_views(parse(NovelViewBlock, cfgs["novel_view"], "novel_view"))
    if "body_shape" in cfgs:
        setattr(models, cfgs["model_cfg"]["model"], network_class(cfgs, config))
    processes = {"sampler": {"batch_size": world().size}}
    return merged(cfgs, {"trainer_cfg": {"find_unused_parameters": True}, "evaluator_cfg": processes})
