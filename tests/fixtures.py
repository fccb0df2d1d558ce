"""Small targets and models, shared by the tests."""

import pickle
from functools import cache

import numpy as np
import torch
from torch import nn

from opengait_gouda.data.walkers.body import new_person
from opengait_gouda.data.walkers.camera import Camera
from opengait_gouda.data.walkers.scenes import walk

TYPES = ("nm-01", "nm-02", "nm-05", "bg-01", "cl-01")
VIEWS = (0, 54, 108, 144)
QUICK = {
    "recipe": "paper",
    "clip_frames": 4,
    "batch_triplets": 4,
    "repeats": 0.2,
    "checks_per_stage": 1,
    "holdout": 25,
    "lr": 1e-3,
}
QUICK_FAST = {
    "recipe": "fast",
    "clip_frames": 4,
    "batch_triplets": 6,
    "repeats": 0.15,
    "curriculum": [100, 100],
    "holdout": 25,
}
INSTANT = {"recipe": "instant", "holdout": 25}


@cache
def walks(people=10, frames=8):
    """{"001/nm-01/000": uint8 [t, 64, 44]}, laid out like CASIA-B, in lengths that differ."""
    rng, made = np.random.default_rng(0), {}
    for number in range(1, people + 1):
        person = new_person(rng)
        for kind in TYPES:
            for view in VIEWS:
                count = frames + int(rng.integers(3))
                shown = walk(person, np.arange(count) * 3.0, np.full(count, view), kind[:2], Camera(pitch=20), rng)
                made[f"{number:03d}/{kind}/{view:03d}"] = shown
    return made


def in_memory(people=8):
    """Arguments for adapt()."""
    chosen = {name: frames for name, frames in walks().items() if int(name[:3]) <= people}
    return {
        "sequences": list(chosen.values()),
        "views": [int(name[-3:]) for name in chosen],
        "subjects": [name[:3] for name in chosen],
    }


def dump(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(value))
    return path


def write_tree(root, sequences=None):
    """As OpenGait stores them: 64 wide."""
    for name, frames in (sequences or walks()).items():
        dump(root / name / f"{name.rpartition('/')[2]}.pkl", np.pad(frames, [(0, 0), (0, 0), (10, 10)]))
    return root


class Tiny(nn.Module):
    """Quick, view-biased, and with BatchNorm and dropout for a run to get wrong."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Conv2d(1, 4, 4, stride=4), nn.BatchNorm2d(4), nn.Tanh(), nn.Dropout(0.05))
        self.head = nn.Linear(4 * 4 * 11, 12)

    def forward(self, clips):
        maps = self.layers(clips.flatten(0, 1)[:, None]).unflatten(0, clips.shape[:2]).mean(1)
        return self.head(maps.unflatten(2, (4, 4)).transpose(1, 2).flatten(2)).mT


def same_weights(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def last_weights(folder):
    return torch.load(max(folder.glob("checkpoints/state-*.pt")))["model"]


class RunsCode:
    """Unpickling this would create a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")
