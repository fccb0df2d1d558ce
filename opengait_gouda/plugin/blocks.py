"""Turning a config with our blocks into the config and the model class that OpenGait runs."""

from __future__ import annotations

import atexit
import gc
from pathlib import Path
from types import ModuleType
from typing import Any

from ..adaptation.together import on_first_rank
from ..body_shape.config import NovelViewBlock
from ..config import parse
from ..hardware import has_bfloat16, keep_freed_memory
from ..request import Request
from .adapting import adapting
from .config_file import merged
from .devices import world
from .endings import die_with_launcher, leave_group
from .job import Job
from .shaping import keep_novel_views, network_class


def apply_blocks(
    models: ModuleType, written: dict[str, Any], defaults: dict[str, Any], config: Path, request: Request
) -> dict[str, Any]:
    die_with_launcher()
    atexit.register(gc.freeze)  # As in the gouda command.
    atexit.register(leave_group)
    keep_freed_memory()
    if "gouda" in written:
        team, job = world(), Job(written, config)
        model = job.network()
        cfgs = job.opengait_cfgs(
            defaults, team.size, float16=team.device.type == "cuda" and not has_bfloat16(team.device)
        )
        on_first_rank(team, job.folder.claim)
        setattr(models, job.model, adapting(model, job, request))
        return cfgs

    cfgs = merged(defaults, written)
    if "novel_view" in cfgs:
        keep_novel_views(parse(NovelViewBlock, cfgs["novel_view"], "novel_view"))
    if "body_shape" in cfgs:
        setattr(models, cfgs["model_cfg"]["model"], network_class(cfgs, config))
    processes = {"sampler": {"batch_size": world().size}}
    return merged(cfgs, {"trainer_cfg": {"find_unused_parameters": True}, "evaluator_cfg": processes})
