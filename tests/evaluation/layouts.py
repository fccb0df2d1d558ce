"""Names of sequences, and embeddings for them."""

import numpy as np
import torch

from opengait_gouda.evaluation.conditions import Folders

CASIA = [f"nm-0{n}" for n in range(1, 7)] + ["bg-01", "bg-02", "cl-01", "cl-02"]


def layout(people, kinds, views):
    """With a few sequences missing, as in the real sets."""
    names = [f"{person:03d}/{kind}/{view}" for person in range(people) for kind in kinds for view in views]
    return [name for at, name in enumerate(names) if at % 13]


def folders(names, **known):
    return Folders(names, [name.partition("/")[0] for name in names], **known)


def noisy(names, noise=1.5):
    """Embeddings that are right about half of the time."""
    torch.manual_seed(0)
    people = np.unique([name.partition("/")[0] for name in names], return_inverse=True)[1]
    return torch.randn(people.max() + 1, 8, 3)[people] + noise * torch.randn(len(names), 8, 3)


def at_angles(*degrees):
    radians = torch.deg2rad(torch.tensor(degrees, dtype=torch.float32))
    return torch.stack([radians.cos(), radians.sin()], dim=1)
