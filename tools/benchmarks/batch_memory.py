"""The peak memory of a step of the paper's recipe, for a config of each silhouette model, at stock width."""

from __future__ import annotations

import math
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.engine.recipe import adam, learnable
from opengait_gouda.method.losses import GoudaLoss
from opengait_gouda.plugin.checkout import find_checkout
from opengait_gouda.plugin.run_config import RunConfig
from opengait_gouda.plugin.standalone import open_model

from .host import in_fresh_process, save_random_source
from .stock_configs import stock
from .timing import peak_megabytes

CONFIGS = {
    "GaitSet": "gaitset/gaitset.yaml",
    "GaitPart": "gaitpart/gaitpart_OUMVLP.yaml",
    "GaitGL": "gaitgl/gaitgl_OUMVLP.yaml",
    "GLN": "gln/gln_phase2.yaml",
    "GaitBase": "gaitbase/gaitbase_da_casiab.yaml",
    "GaitSSB": "gaitssb/finetune_casiab.yaml",
    "DeepGaitV2": "deepgaitv2/DeepGaitV2_gait3d.yaml",
    "SwinGait": "swingait/swingait3D_B1442C2_GREW.yaml",
    "FoundationGait 0.13B": "foundationgait/finetune_ccpg_0.13B.yaml",
}
CLIPS, FRAMES = 4 * 32, 30  # The paper's batch.
WHOLE_ON_A_CPU = "GaitSet"  # The others would take from minutes to hours there.


def measure(data: Path) -> Iterator[dict[str, Any]]:
    for model, name in CONFIGS.items():
        if model.startswith("FoundationGait") and not find_spec("lightly"):
            print(f"{model} is passed over: it needs the package lightly.")
            continue
        yield {"Model": model, **in_fresh_process(step, name, torch.cuda.is_available() or model == WHOLE_ON_A_CPU)}


def step(name: str, whole: bool) -> dict[str, Any]:
    """Pieces pass through the model in turn, so one of them reaches the peak of all."""
    keep_freed_memory()
    cfgs, device = stock(find_checkout(), name), best_device()
    job = RunConfig({**cfgs, "gouda": save_random_source(cfgs)}, Path("config.yaml"))
    encoder, size = open_model(job, ProcessGroup(device=device), precision="auto"), job.read([])
    encoder.train(freeze_batch_norm=True)
    optimizer = adam([{"params": learnable(encoder.module)}], 1e-5)
    clips = np.random.default_rng(0).integers(256, size=(CLIPS, FRAMES, size.height, size.width), dtype=np.uint8)
    inputs = encoder.collate(list(clips))
    pieces = encoder.pieces(inputs)
    count = CLIPS if whole else math.ceil(CLIPS / pieces)

    def learn(batch: tuple[torch.Tensor, ...]) -> None:
        embeddings = encoder(batch)
        optimizer.zero_grad()
        GoudaLoss()(embeddings[torch.arange(CLIPS) % len(embeddings)])[0].backward()
        optimizer.step()

    learn(encoder.collate([clips[0, :3]]))  # Adam's moments are there in every step but the first.
    learn(tuple(tensor[:count] for tensor in inputs))
    peak = torch.cuda.max_memory_reserved() / 2**20 if device.type == "cuda" else peak_megabytes()
    return {
        "In one pass, GB": CLIPS * encoder.bytes_to_learn(inputs) / 2**30,
        "Pieces": pieces,
        "Clips run": count,
        "Peak, GB": peak / 1024,
    }
