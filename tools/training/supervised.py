"""Supervised training on generated walkers, for the bundled networks and the benchmark's sources."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from opengait_gouda.data.walkers.scenes import source_walks
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.method.losses import part_contrast
from opengait_gouda.models.bundled import weights_path
from opengait_gouda.progress import track

CACHE = Path.home() / ".cache/opengait-gouda"
PEOPLE, WALKS, FRAMES = 6000, 6, 8


def cached(name: str, make: Callable[[], np.ndarray]) -> Tensor:
    """Generating takes minutes, so it is done once. Delete the cache after changing the walkers."""
    path = CACHE / f"{name}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, make())
    return torch.from_numpy(np.load(path, mmap_mode="c"))


def mirrored(clips: Tensor) -> Tensor:
    """Alignment puts the body's middle just right of the frame's, so a mirror image is shifted back."""
    return clips.flip(-1).roll(1, -1)


def fit(model: nn.Module, loss: Callable[[], Tensor], steps: int, lr: float = 4e-3) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=steps, pct_start=0.1)
    model.train()
    for _ in track(range(steps), "Training", steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()


def learn_identities(encoder: Encoder, steps: int, people: int = 24, mirror: float = 0.0, lr: float = 4e-3) -> None:
    """Contrast three walks each of a few people. Mirroring some walks covers the other half of the circle."""
    total = PEOPLE * WALKS
    source = cached(
        "source",
        lambda: np.stack([w.frames for w in track(source_walks(PEOPLE, WALKS, FRAMES, 0), "Generating", total)]),
    ).unflatten(0, (PEOPLE, WALKS))
    label = torch.arange(people, device=encoder.group.device).repeat_interleave(3)
    same = label[:, None] == label
    encoder.probe(*source.shape[-2:])

    def loss() -> Tensor:
        clips = source[torch.randperm(PEOPLE)[:people, None], torch.rand(people, WALKS).argsort(1)[:, :3]].flatten(0, 1)
        flip = torch.rand(len(clips)) < mirror
        clips[flip] = mirrored(clips[flip])
        return part_contrast(encoder(encoder.on_device(clips)), same.clone().fill_diagonal_(False), ~same, 0.1)

    fit(encoder.module, loss, steps, lr)


def bundle(model: nn.Module) -> None:
    """Write the package's weights, in half precision."""
    weights = {k: (v.half() if v.is_floating_point() else v).cpu().contiguous() for k, v in model.state_dict().items()}
    save_file(weights, weights_path(type(model)))
