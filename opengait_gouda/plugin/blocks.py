"""Turning a config with our blocks into the config and the model class that OpenGait runs."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import Any

from ..adaptation.together import on_first_rank
from ..hardware import has_bfloat16, keep_freed_memory
from ..request import Request
from .adapting import adapting
from .devices import world
from .endings import die_with_launcher
from .job import Job
from .network import model_class


def apply_blocks(
    models: ModuleType, written: dict[str, Any], defaults: dict[str, Any], config: Path, request: Request
) -> dict[str, Any]:
    die_with_launcher()
    keep_freed_memory()
    team, job = world(), Job(written, config)
    model = model_class(job.model)
    float16 = team.device.type == "cuda" and not has_bfloat16(team.device)
    cfgs = job.opengait_cfgs(defaults, team.size, float16)
    on_first_rank(team, job.folder.claim)
    setattr(models, job.model, adapting(model, job, request))
    return cfgs
