"""Rebuild the bundled gait model from generated walkers: python -m tools.training.set_network"""

import torch
import typer

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.models.set_network import SetNetwork

from .supervised import bundle, learn_identities


def main(steps: int = 4500, seed: int = 0) -> None:
    keep_freed_memory()
    torch.manual_seed(seed)
    group = ProcessGroup(device=best_device())
    model = SetNetwork().to(group.device)
    learn_identities(Encoder(model, group, precision="auto"), steps, mirror=0.15)
    bundle(model)


if __name__ == "__main__":
    typer.run(main)
