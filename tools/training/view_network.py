"""Rebuild the bundled view estimator from generated walkers: python -m tools.training.view_network"""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
import typer

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.walkers.body import new_person
from opengait_gouda.data.walkers.scenes import any_camera, walk
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.models.view_network import BINS, ViewNetwork
from opengait_gouda.progress import track
from opengait_gouda.views.estimate import around

from .supervised import bundle, cached, fit, mirrored

CLIPS, FRAMES, BATCH = 30_000, 12, 32


def filmed(number: int, yaw: np.ndarray) -> np.ndarray:
    """A new person under a new camera: up to 40 degrees above, at any frame rate from about 17 to 37."""
    rng = np.random.default_rng([1, number])
    camera = any_camera(rng, pitch=40 if rng.random() < 0.35 else 18, roll=4 if rng.random() < 0.2 else 1.5)
    if rng.random() < 0.3:
        camera = replace(camera, shear=rng.normal(0, 8), blur=int(rng.integers(1, 5)), pixels=100, holes=0.0)
    if rng.random() < 0.06:
        camera = replace(camera, cut=rng.uniform(0.05, 0.45))
    times = np.arange(FRAMES) * 2 * np.exp(rng.normal(0, 0.2))
    return walk(1.15 * new_person(rng), times, yaw, rng.choice(["nm", "bg", "cl"], p=[0.6, 0.2, 0.2]), camera, rng)


def main(steps: int = 4500, seed: int = 0) -> None:
    keep_freed_memory()
    torch.manual_seed(seed)
    rng = np.random.default_rng(0)
    yaws = rng.uniform(0, 360, (CLIPS, 1)) + rng.normal(0, 6, (CLIPS, 1)) * np.linspace(-1, 1, FRAMES)
    clips = cached("views", lambda: np.stack([filmed(*job) for job in track(enumerate(yaws), "Generating", CLIPS)]))
    group = ProcessGroup(device=best_device())
    encoder = Encoder(ViewNetwork().to(group.device), group, precision="auto")
    encoder.lay_out(channels_last=True)

    def loss() -> torch.Tensor:
        chosen = rng.integers(CLIPS, size=BATCH)
        frames, yaw = clips[chosen], yaws[chosen]
        frames[::2], yaw[::2] = mirrored(frames[::2]), -yaw[::2]
        wanted = torch.from_numpy(around(yaw.ravel(), 5)).float().to(group.device)
        return F.cross_entropy(encoder((frames,)).reshape(-1, BINS), wanted)

    fit(encoder.module, loss, steps)
    bundle(encoder.module)


if __name__ == "__main__":
    typer.run(main)
