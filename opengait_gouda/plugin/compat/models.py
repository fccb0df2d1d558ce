"""What single models of OpenGait's need in order to run on today's torch, on a CPU, or with gradients."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
from torch import nn

_adapting = ContextVar("adapting", default=False)


def mend_models() -> None:
    if gaitssb := sys.modules.get("modeling.models.gaitssb"):
        vars(gaitssb)["no_grad"] = _no_grad
    parsing_gait = getattr(sys.modules.get("modeling.models.parsinggait"), "ParsingGait", None)
    if parsing_gait and not torch.cuda.is_available():
        _take_up_graph_on_cpu(parsing_gait)


@contextmanager
def gradients_throughout() -> Iterator[None]:
    """At inference, GaitSSB runs its backbone without gradients, which would leave only its head to adapt."""
    token = _adapting.set(True)
    try:
        yield
    finally:
        _adapting.reset(token)


def thaw_teacher(model: nn.Module) -> None:
    """A pretrained FoundationGait embeds with its teacher, which it freezes for a training that we replace."""
    if isinstance(teacher := getattr(model, "teacher_backbone", None), nn.Module):
        teacher.requires_grad_(True)


def _no_grad(enable: bool = True) -> AbstractContextManager[Any]:
    """GaitSSB's own subclass of torch.no_grad takes an argument, which torch has refused since 2.1."""
    return torch.no_grad() if enable and not _adapting.get() else nullcontext()


def _take_up_graph_on_cpu(parsing_gait: Any) -> None:
    """ParsingGait takes up its graph only if told that its input is on a GPU, and then just calls Tensor.cuda."""
    stock = parsing_gait.get_gcn_feat

    def get_gcn_feat(self: Any, count: int, parts: Any, graph: Any, is_cuda: bool, lengths: Any) -> Any:
        return stock(self, count, parts, graph, True, lengths)

    parsing_gait.get_gcn_feat = get_gcn_feat
