"""Supervised training, for the bundled networks and the benchmarks' sources."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from opengait_gouda.data.walkers.scenes import source_walks
from opengait_gouda.models.bundled import weights_path
from opengait_gouda.models.wide_network import mirrored
from opengait_gouda.progress import track
from opengait_gouda.recipes.contrast import part_contrast

CACHE = Path.home() / ".cache/opengait-gouda"
PEOPLE, WALKS, FRAMES = 6000, 6, 8
CLIPS_OF_A_PERSON = 3
TEMPERATURE = 0.1


def cached(name: str, make: Callable[[], np.ndarray]) -> Tensor:
    """Generating takes minutes, so it is done once. Delete the cache after changing the walkers."""
    path = CACHE / f"{name}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, make())
    return torch.from_numpy(np.load(path, mmap_mode="c"))


def fit(
    model: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    lr: float = 4e-3,
    optimizer: torch.optim.Optimizer | None = None,
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None,
) -> None:
    """With AdamW over one cycle, or with the given optimizer and schedule."""
    if optimizer is None:
        optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=steps, pct_start=0.1)
    model.train()
    for _ in track(range(steps), "Training", steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        if schedule:
            schedule.step()


def some_clips(source: Tensor, people: int) -> Tensor:
    """From [everyone, walks, ...] to [people, CLIPS_OF_A_PERSON, ...], at random."""
    who = torch.randperm(len(source))[:people, None]
    return source[who, torch.rand(people, source.shape[1]).argsort(1)[:, :CLIPS_OF_A_PERSON]]


def simple_walkers() -> Tensor:
    """uint8 [PEOPLE, WALKS, FRAMES, 64, 44]"""

    def generate() -> np.ndarray:
        walks = track(source_walks(PEOPLE, WALKS, FRAMES, 0), "Generating", PEOPLE * WALKS)
        return np.stack([walk.frames for walk in walks])

    return cached("source", generate).unflatten(0, (PEOPLE, WALKS))


def generated_people(people: int, mirror: float = 0.0) -> Callable[[], Tensor]:
    """Draws uint8 clips [people, CLIPS_OF_A_PERSON, t, h, w]. Mirroring some covers the other half of the circle."""
    source = simple_walkers()

    def draw() -> Tensor:
        clips = some_clips(source, people)
        flip = torch.rand(clips.shape[:2]) < mirror
        clips[flip] = mirrored(clips[flip])
        return clips

    return draw


def identity_loss(model: nn.Module, draw: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Contrasts the clips of the people drawn."""
    device = next(model.parameters()).device

    def loss() -> Tensor:
        clips = draw()
        label = torch.arange(len(clips), device=device).repeat_interleave(clips.shape[1])
        same = label[:, None] == label
        embeddings = model(clips.flatten(0, 1).to(device) / 255)
        return part_contrast(embeddings, same.clone().fill_diagonal_(False), ~same, TEMPERATURE)

    return loss


def bundle(model: nn.Module) -> None:
    """Write the package's weights, in half precision."""
    weights = {k: (v.half() if v.is_floating_point() else v).cpu().contiguous() for k, v in model.state_dict().items()}
    save_file(weights, weights_path(type(model)))
