import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import select_triplets
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.occlusions import with_bag, with_coat
from opengait_gouda.method.losses import view_bias
from opengait_gouda.method.matches import match_sequences

from .naive import at_angles


def biased(people, each, seed=0):
    """Identity under a view offset that grows with the angle, so that raw neighbours are of adjacent views."""
    torch.manual_seed(seed)
    person, view = torch.arange(people).repeat_interleave(each), torch.randint(8, (people * each,))
    embeddings = torch.randn(people, 16, 8)[person] + torch.randn(8, 16, 8).cumsum(0)[view]
    return embeddings + 0.8 * torch.randn_like(embeddings), 36.0 * view.double(), person


def test_many_sequences_a_person_give_many_right_pairs_across_far_views():
    embeddings, views, person = biased(60, 24)
    pairs = match_sequences(embeddings, views, 20, ProcessGroup())
    assert (person[pairs.anchor] == person[pairs.positive]).float().mean() > 0.95
    assert len(pairs.anchor) > 5 * len(select_triplets(embeddings, views))
    assert ((views[pairs.anchor] - views[pairs.positive]).abs() > 100).float().mean() > 0.3


@given(st.integers(0, 100), st.integers(1, 2))
def test_few_sequences_a_person_give_each_at_most_one_cross_view_match(seed, each):
    embeddings, views, _ = biased(80, each, seed)
    pairs = match_sequences(embeddings, views, 20, ProcessGroup())
    assert len(torch.cat([pairs.anchor, pairs.positive]).unique()) == 2 * len(pairs.anchor) > 0
    assert (views[pairs.anchor] != views[pairs.positive]).all()


def test_view_bias_on_paper():
    views, strangers = torch.tensor([0.0, 0, 180, 180]), ~torch.eye(4).bool()
    assert view_bias(at_angles(0, 0, 90, 90), views, strangers) == pytest.approx(1)
    assert view_bias(at_angles(0, 0, 0, 0), views, strangers) == pytest.approx(0, abs=1e-6)


def test_a_coat_widens_the_torso_alone_and_a_bag_adds_an_ellipse():
    pole = torch.zeros(1, 2, 64, 44)
    pole[..., 20:24] = 1
    assert with_coat(pole, torch.tensor([0.5]), 2)[0, 1].sum(1).tolist() == [4] * 10 + [8] * 22 + [4] * 32
    added = (with_bag(pole, torch.tensor([[0.2, 0.5, 0.1, 0.1]])) - pole)[0, 0].sum()
    assert added == pytest.approx(3.14 * 6.4**2, rel=0.1)
