import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda.models.wide_network import WideNetwork
from tools.training import supervised, wide_network
from tools.training.crowd.footage import film_walk
from tools.training.crowd.people import new_person
from tools.training.crowd.sets import Crowd
from tools.training.muon import orthogonalised


@given(st.integers(0, 10**6), st.floats(0, 360))
def test_any_walk_gives_aligned_frames_that_its_seed_fixes(seed, view):
    def frames():
        rng = np.random.default_rng(seed)
        return film_walk(new_person(rng), view, 3, rng)

    made = frames()
    assert made.shape == (3, 64, 44) and made.any(axis=(1, 2)).all() and np.array_equal(made, frames())


@given(st.integers(0, 10**6), st.floats(1e-3, 1e3))
def test_an_orthogonalised_update_has_even_singular_values(seed, size):
    matrix = torch.randn(8, 30, generator=torch.Generator().manual_seed(seed)) * torch.logspace(0, -1, 8)[:, None]
    values = torch.linalg.svdvals(orthogonalised(size * matrix))
    assert values.min() > 0.6 and values.max() < 1.25


def test_the_one_command_trains_a_model(tmp_path, monkeypatch):
    monkeypatch.setattr(supervised, "CACHE", tmp_path)
    monkeypatch.setattr(wide_network, "FACING_STEPS", 20)
    monkeypatch.setattr(wide_network, "BATCH_PEOPLE", 6)
    crowd = Crowd(people=6, walks=3, frames=2, seed=0)
    torch.manual_seed(0)

    def loss(model):
        return supervised.identity_loss(model.train(), crowd.clips)()

    assert loss(wide_network.trained(crowd, steps=12)) < loss(WideNetwork()) / 2
