"""Our MHFormer against upstream's one-window-per-frame loop, on random weights. MHFORMER_ROOT names its checkout."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from opengait_gouda.views.mhformer import MHFormer

FRAMES = 80


def find_upstream() -> Path | None:
    root = Path(os.environ.get("MHFORMER_ROOT", "~/MHFormer")).expanduser()
    return root if (root / "model/mhformer.py").is_file() else None


def upstream_model(window: int, checkpoint: Path) -> torch.nn.Module:
    """The authors' network with every tensor random, and its checkpoint as they save it."""
    sys.path.append(str(find_upstream()))
    torch.manual_seed(0)
    sizes = SimpleNamespace(layers=3, channel=512, d_hid=1024, frames=window, n_joints=17, out_joints=17)
    model = import_module("model.mhformer").Model(sizes).eval()
    for name, value in model.state_dict().items():
        if value.is_floating_point() and (value.ndim == 1 or "pos_embed" in name):
            value += 0.2 * torch.rand_like(value)
    torch.save(model.state_dict(), checkpoint)
    return model


@torch.no_grad()
def per_frame(model: torch.nn.Module, joints: np.ndarray, window: int) -> None:
    """What upstream's demo costs: a plain and a mirrored pass on a window around every frame."""
    padded = torch.tensor(np.pad(joints, [(window // 2,) * 2, (0, 0), (0, 0)], mode="edge"), dtype=torch.float32)
    for start in range(len(joints)):
        for sign in (1, -1):
            model(sign * padded[None, start : start + window])


def measure(data: Path) -> Iterator[dict]:
    joints = np.random.default_rng(0).normal(size=(FRAMES, 17, 2))
    for window in (27, 81, 351):
        with tempfile.TemporaryDirectory() as scratch:
            checkpoint = Path(scratch, "model.pth")
            theirs = upstream_model(window, checkpoint)
            ours = MHFormer(checkpoint)
        began = time.process_time()
        per_frame(theirs, joints, window)
        between = time.process_time()
        ours.lift(joints)
        slow, quick = between - began, time.process_time() - between
        yield {"Window": window, "Upstream, CPU s": slow, "Ours, CPU s": quick, "Times as fast": round(slow / quick)}
