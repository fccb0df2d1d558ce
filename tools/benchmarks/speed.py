"""Our embedding and training against OpenGait's own loops, at stock widths, on the device present."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.engine.recipe import adam, learnable
from opengait_gouda.evaluation.whole_walks import embed_whole
from opengait_gouda.method.losses import GoudaLoss
from opengait_gouda.plugin.checkout import find_checkout
from opengait_gouda.plugin.config_file import merged
from opengait_gouda.plugin.run_config import RunConfig
from opengait_gouda.plugin.standalone import open_model

from .host import in_fresh_process, save_random_source, stock_model
from .stock_configs import stock, write_walks
from .timing import seconds as wall_seconds

CONFIGS = {
    "GaitSet": "gaitset/gaitset.yaml",
    "GaitPart": "gaitpart/gaitpart.yaml",
    "GaitGL": "gaitgl/gaitgl.yaml",
    "GaitBase": "gaitbase/gaitbase_da_casiab.yaml",
}
# A GPU takes the paper's batch. On a CPU that would be minutes for each step.
ON_A_GPU = {"people": 24, "frames": 60, "clips": 128, "clip_frames": 30, "steps": 10}
ON_A_CPU = {"people": 4, "frames": 8, "clips": 8, "clip_frames": 6, "steps": 1}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    size = ON_A_GPU if torch.cuda.is_available() else ON_A_CPU
    with tempfile.TemporaryDirectory() as scratch:
        data_cfg = write_walks(Path(scratch), size["people"], size["frames"])
        for model, name in CONFIGS.items():
            yield {"Model": model, **in_fresh_process(compare, name, data_cfg, size)}


def compare(name: str, data_cfg: dict[str, Any], size: dict[str, int]) -> dict[str, Any]:
    sampler = {"batch_size": [2, size["clips"] // 2], "frames_num_fixed": size["clip_frames"]}
    sections = {"data_cfg": {**data_cfg, "num_workers": 0}, "trainer_cfg": {"sampler": sampler}}
    cfgs = merged(stock(find_checkout(), name), sections)
    job = RunConfig({**cfgs, "gouda": save_random_source(cfgs)}, Path("config.yaml"))

    tested = stock_model(cfgs, training=False)
    with torch.no_grad():
        their_embedding = seconds(tested.inference, 1)
    trained = import_module("utils").get_ddp_module(stock_model(cfgs, training=True), True)
    batches = iter(trained.train_loader)

    def their_steps() -> None:
        trained.module.train_loader = islice(batches, size["steps"])
        type(trained.module).run_train(trained)

    their_training = seconds(their_steps)

    keep_freed_memory()
    encoder = open_model(job, ProcessGroup(device=best_device()), precision="auto")
    sequences = job.sequences(train=False, cache=False)
    index, lengths = np.arange(len(sequences)), np.full(len(sequences), size["frames"])
    our_embedding = seconds(embed_whole, encoder, sequences, index, lengths)
    encoder.train(freeze_batch_norm=True)
    optimizer = adam([{"params": learnable(encoder.module)}], 1e-5)

    def our_steps() -> None:
        for _ in range(size["steps"]):
            clips = [sequences[at % len(sequences)][: size["clip_frames"]] for at in range(size["clips"])]
            optimizer.zero_grad()
            GoudaLoss()(encoder(encoder.collate(clips)))[0].backward()
            optimizer.step()

    our_training = seconds(our_steps)
    return {
        "Precision": "bfloat16" if encoder.bfloat16 else "float32",
        "Frames embedded a second": round(lengths.sum() / our_embedding),
        "Times OpenGait's": their_embedding / our_embedding,
        "Frames learnt a second": round(size["steps"] * size["clips"] * size["clip_frames"] / our_training),
        "Times its training": their_training / our_training,
    }


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    """After a run to warm up. On one thread of a CPU it is processor time, which other jobs do not distort."""
    if torch.cuda.is_available() or torch.get_num_threads() > 1:
        return wall_seconds(work, *arguments, repeats=2)
    work(*arguments)
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began
