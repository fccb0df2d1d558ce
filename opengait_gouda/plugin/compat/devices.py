"""Letting OpenGait start without CUDA, without NCCL, or on several machines.

OpenGait's modules get their own view of torch. Only Tensor.cuda changes for the whole process, and only without a GPU.
"""

from __future__ import annotations

import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from ...compute.ranks import ProcessGroup

_BASE_MODULES = ("modeling.base_model", "modeling.multidataset_model")  # Their constructors choose the device.


class _Overlay:
    """A module or class, with some attributes replaced."""

    def __init__(self, base: Any, **replaced: Any) -> None:
        self.__dict__.update(replaced, _base=base)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._base, name)


def local_device() -> torch.device:
    """OpenGait takes the global rank for the GPU's index, which is right on the first machine only."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))


def world() -> ProcessGroup:
    return ProcessGroup(dist.get_rank(), dist.get_world_size(), local_device())


def bridge_devices() -> None:
    def init_process_group(backend: str, **options: Any) -> None:
        set_device(0)
        usable = torch.cuda.is_available() and dist.is_nccl_available()
        # NCCL would give up after ten minutes, and the other ranks wait while the first scores a large test set.
        dist.init_process_group(backend if usable else "gloo", **{"timeout": timedelta(hours=1), **options})

    def set_device(_: int) -> None:
        if torch.cuda.is_available():
            torch.cuda.set_device(local_device())

    def device(kind: Any, *index: int) -> torch.device:
        return local_device() if kind == "cuda" else torch.device(kind, *index)

    cuda = _Overlay(
        torch.cuda,
        set_device=set_device,
        device_count=dist.get_world_size,
        current_device=lambda: local_device().index,
    )
    bridged = _Overlay(
        torch, cuda=cuda, device=device, distributed=_Overlay(dist, init_process_group=init_process_group)
    )
    main, common = vars(sys.modules["__main__"]), vars(sys.modules["utils.common"])
    # When main.py imports the models, it has bound torch and nn, but nothing of OpenGait's yet.
    in_main = Path(main.get("__file__", "")).resolve().parent == Path(common["__file__"]).resolve().parents[1]
    bases = [vars(sys.modules[name]) for name in _BASE_MODULES if name in sys.modules]
    for names in (*bases, common, *([main] if in_main else [])):
        names["torch"] = bridged
    if torch.cuda.is_available():
        return

    torch.Tensor.cuda = lambda self, *args, **kwargs: self  # type: ignore[method-assign]
    if in_main:
        main["nn"] = _Overlay(
            torch.nn,
            SyncBatchNorm=_Overlay(torch.nn.SyncBatchNorm, convert_sync_batchnorm=lambda model: model),
        )

    passthrough: Any = common["DDPPassthrough"]

    class OnCpu(passthrough):
        def __init__(self, module: torch.nn.Module, device_ids: object, output_device: object, **options: Any) -> None:
            super().__init__(module, **options)

    common["DDPPassthrough"] = OnCpu
