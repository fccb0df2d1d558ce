"""Rebuild the default gait model from generated walkers: python -m tools.training.wide_network"""

import numpy as np
import torch
import torch.nn.functional as F
import typer
from torch import Tensor

from opengait_gouda.compute.devices import best_device, keep_freed_memory
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.occlusions import draw_occlusions
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.features import Features
from opengait_gouda.engine.last_layer import find_last_layer
from opengait_gouda.models.wide_network import FacingLeft, WideNetwork
from opengait_gouda.progress import track
from opengait_gouda.recipes.people.discriminant import Discriminant

from .crowd.sets import Crowd
from .muon import Muon
from .supervised import bundle, fit, identity_loss, some_clips

TRAINING = Crowd(people=12_000, walks=5, frames=8, seed=0)
SOLVING = Crowd(people=2_000, walks=6, frames=16, seed=1)  # Others, in clips that are more like whole walks.
BATCH_PEOPLE = 20
LR, WEIGHT_DECAY = 3e-3, 0.1
WARM_UP, COOL_DOWN = 0.01, 0.7  # Shares of the steps, over which the rate rises from zero and falls to it.
FACING_STEPS, FACING_BATCH = 2000, 48
PAINTED = 1500  # Clips that the solve also sees under a painted coat: more than a strip has inputs.
PAINTING_WEIGHT = 7.5  # Times an adaptation's, which has real coats to learn from. More gains nothing on those.


def train_facing(facing: FacingLeft, crowd: Crowd) -> None:
    device = next(facing.parameters()).device
    clips = crowd.clips().flatten(0, 1)
    sines = torch.from_numpy(crowd.views()).float().flatten().deg2rad().sin()

    def loss() -> Tensor:
        some = torch.randint(len(clips), (FACING_BATCH,))
        return F.smooth_l1_loss(facing.sine(clips[some].to(device) / 255), sines[some].to(device), beta=0.1)

    fit(facing.requires_grad_(True), loss, FACING_STEPS)
    facing.requires_grad_(False).zero_grad()


def trained(crowd: Crowd, steps: int) -> WideNetwork:
    model, clips = WideNetwork(), crowd.clips()
    for layer in model.per_frame[::2]:  # No BatchNorm follows these, so they must keep the signal's size.
        torch.nn.init.kaiming_normal_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
    model.to(best_device(), memory_format=torch.channels_last)
    train_facing(model.facing_left, crowd)

    def rate(step: int) -> float:
        return min((step + 1) / steps / WARM_UP, 1, (1 - step / steps) / COOL_DOWN)

    optimizer = Muon(model, LR, WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
    loss = identity_loss(model, lambda: some_clips(clips, BATCH_PEOPLE))
    fit(model, loss, steps, optimizer=optimizer, schedule=schedule)
    return model.eval()


@torch.no_grad()
def solve_last_layer(model: WideNetwork, crowd: Crowd) -> None:
    """As the instant recipe does, but with true identities. The solved layer serves real people better."""
    clips = crowd.clips().flatten(0, 1)
    encoder = Encoder(model.eval(), ProcessGroup(device=best_device()))
    layer = find_last_layer(encoder, clips[0].numpy())

    def read(some: Tensor) -> Tensor:
        batches = track(some.split(crowd.walks), "Embedding", len(some) // crowd.walks)
        return torch.cat([layer.read(encoder, (batch,), len(batch)).cpu() for batch in batches])

    coats = draw_occlusions(np.random.default_rng(0), PAINTED, coats=1, bags=0)
    painted = torch.from_numpy(np.stack([coat.painted(clip.numpy()) for coat, clip in zip(coats, clips)]))
    features = Features(read(clips), read(painted), torch.arange(PAINTED), layer)
    views = torch.from_numpy(crowd.views() % 360).flatten()
    discriminant = Discriminant(features, views, len(clips), layer.weight())
    discriminant.by_painting *= PAINTING_WEIGHT
    layer.write(discriminant.solve(torch.arange(crowd.people).repeat_interleave(crowd.walks)))


def main(steps: int = 9000, seed: int = 0) -> None:
    keep_freed_memory()
    torch.manual_seed(seed)
    model = trained(TRAINING, steps)
    solve_last_layer(model, SOLVING)
    bundle(model)


if __name__ == "__main__":
    typer.run(main)
