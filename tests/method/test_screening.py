import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda.method import screening, similarity, triplets
from opengait_gouda.method.angles import view_gap
from opengait_gouda.method.team import Team


def closest(embeddings, views, tile, lone_cost):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "TILE", tile)
        patch.setattr(screening, "LONE_COST", lone_cost)
        patch.setattr(triplets, "worth_screening", lambda *given: True)
        return triplets.closest_cross_view(similarity.tiles_by_view(embeddings, views), len(views), 20, Team())


@given(
    st.integers(0, 10**6),
    st.sampled_from([2, 64, 600]),
    st.sampled_from([0, 1, 30]),
    st.sampled_from([1, 1e-2, 1e-3]),
    st.sampled_from([7, 768]),
    st.sampled_from([0, 10**6]),
)
def test_the_closest_is_never_ruled_out(seed, size, common, spread, tile, lone_cost):
    """Candidates come in clumps that bfloat16 cannot tell apart, around a mean of any size."""
    rng = np.random.default_rng(seed)
    rows = common + rng.normal(size=(4, size))[rng.integers(4, size=40)] + spread * rng.normal(size=(40, size))
    rows[0] = 0
    embeddings = torch.tensor(rows, dtype=torch.float32)
    views = torch.tensor(rng.choice([0.0, 15, 30, 90, 350], 40) if seed % 2 else rng.uniform(0, 30, 40))
    score, index = closest(embeddings, views, tile, lone_cost)

    exact = similarity.unit_rows(embeddings).double()
    d = (1 - exact @ exact.T).masked_fill(view_gap(views[:, None], views) <= 20, torch.inf)
    torch.testing.assert_close(-score.double(), d.amin(1), atol=1e-6, rtol=0)
    found = score.isfinite()
    torch.testing.assert_close(d[found, index[found]], d.amin(1)[found], atol=1e-6, rtol=0)


@pytest.mark.parametrize("lone_cost", [0, 10**6])
def test_ties_go_to_the_lower_index(lone_cost):
    embeddings = torch.tensor(np.random.default_rng(0).choice([-0.5, 0.5], (60, 4)), dtype=torch.float32)
    views = torch.arange(60.0) % 3 * 90
    similar = (embeddings @ embeddings.T).masked_fill(views[:, None] == views, -2)
    assert closest(embeddings, views, 7, lone_cost)[1].tolist() == similar.numpy().argmax(1).tolist()


def test_few_entries_are_left_for_float32_despite_a_large_common_mean():
    embeddings = 10 + torch.randn(600, 256, generator=torch.manual_seed(0))
    tiles = similarity.tiles_by_view(embeddings, torch.arange(600.0) % 2 * 90)
    left = sum(int(d.isfinite().sum()) for *_, d in screening.screened(tiles, 600, Team(), 20))
    assert 600 <= left < 0.05 * 600 * 300
