"""Rebuild the compact gait model from generated walkers: python -m tools.training.set_network"""

import torch
import typer

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.models.set_network import SetNetwork

from .supervised import bundle, fit, generated_people, identity_loss


def main(steps: int = 4500, seed: int = 0) -> None:
    keep_freed_memory()
    torch.manual_seed(seed)
    model = SetNetwork().to(best_device(), memory_format=torch.channels_last)
    fit(model, identity_loss(model, generated_people(24, mirror=0.15)), steps)
    bundle(model)


if __name__ == "__main__":
    typer.run(main)
