import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import select_triplets
from opengait_gouda.method import similarity

from .naive import at_angles, naive_triplets, problems


def listed(triplets):
    return list(zip(triplets.anchor.tolist(), triplets.positive.tolist(), triplets.negative.tolist()))


@given(
    problems(),
    st.sampled_from([1, 3, 7, 768]),
    st.sampled_from([0.0, 0.2, 1.0]),
    st.sampled_from([0.1, 0.5, 1.0]),
)
def test_equals_loops_written_from_the_paper(problem, tile, margin, top):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "TILE", tile)
        found = select_triplets(*problem, margin=margin, top=top)
    expected = naive_triplets(*problem, margin=margin, top=top)
    # A mutual pair's two confidences may differ in the last bit, so compare as sets unless the cut splits one.
    assert found.confidence.tolist() == pytest.approx([row[3] for row in expected], abs=1e-5)
    everything = {row[:3] for row in naive_triplets(*problem, margin=margin, top=1.0)}
    assert set(listed(found)) <= everything and len(found) == len(expected)


@pytest.mark.parametrize("tile", [2, 5, 768])
@pytest.mark.parametrize("seed", range(5))
def test_ties_go_to_the_lower_index(seed, tile, monkeypatch):
    monkeypatch.setattr(similarity, "TILE", tile)
    rng = np.random.default_rng(seed)
    embeddings = torch.tensor(rng.choice([-0.5, 0.5], (40, 4)), dtype=torch.float32)  # Exact cosines, many equal.
    views = rng.choice([0, 5, 90, 355], 40)
    assert listed(select_triplets(embeddings, views, margin=1.2)) == [
        r[:3] for r in naive_triplets(embeddings, views, 1.2)
    ]


def test_a_case_worked_out_on_paper():
    # From 0: D to the cross views 1 and 2 is 0.234 and 0.5, so p = 1, and negatives must be closer than 0.434.
    # Similar views 3, 4 and 5 lie at 0.015, 0.357 and 0.658, so n = 4, and 3 is closer, which makes it valid.
    found = select_triplets(at_angles(0, 40, 60, -10, -50, -70), [0, 90, 90, 355, 5, 0])
    row = found.anchor.tolist().index(0)
    assert listed(found)[row] == (0, 1, 4)
    assert found.confidence[row] == pytest.approx(math.cos(math.radians(40)))


@pytest.mark.parametrize(
    ("views", "valid"),
    [
        ([0, 21, 9, 351], True),
        ([0, 20, 9, 351], False),
        ([0, 21, 10, 351], False),
        ([355, 16, 4, 346], True),
        ([355, 15, 4, 346], False),
        ([355, 16, 5, 346], False),
        ([-5, 376, 4, 346], True),
        ([0, math.nan, 9, 351], False),
    ],
)
def test_thresholds_are_strict_and_wrap(views, valid):
    assert ((0, 1, 3) in listed(select_triplets(at_angles(0, 40, -10, -50), views))) == valid


def test_top_keeps_the_ceiling_of_its_share():
    embeddings, views = torch.randn(100, 8, generator=torch.manual_seed(0)), torch.arange(100) % 2 * 90
    everything = listed(select_triplets(embeddings, views, margin=2))
    assert len(everything) == 100
    for top, count in ((0.07, 7), (0.071, 8), (0.001, 1)):
        assert listed(select_triplets(embeddings, views, margin=2, top=top)) == everything[:count]


def test_no_block_is_larger_than_a_tile(monkeypatch):
    sizes, real = [], similarity.dot
    monkeypatch.setattr(similarity, "dot", lambda a, b: sizes.append(len(a) * len(b)) or real(a, b))
    select_triplets(torch.randn(4000, 8), torch.arange(4000) % 11 * 18)
    assert max(sizes) <= similarity.TILE**2
    assert sum(sizes) < 4000**2  # Symmetry is used.


def test_tiles_end_where_views_do(monkeypatch):
    monkeypatch.setattr(similarity, "TILE", 10)
    views = torch.tensor([0.0] * 4 + [5] * 5 + [18] * 21 + [36] * 8 + [math.nan])
    tiles = similarity.tiles_by_view(torch.ones(len(views), 2), views)
    assert [(len(t.index), t.low, t.high) for t in tiles] == [(9, 0, 5), *[(7, 18, 18)] * 3, (8, 36, 36)]


def test_empty_input_gives_no_triplets():
    assert len(select_triplets(torch.zeros(0, 4), [])) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"views": [0, 1]}, "views"),
        ({"top": 10}, "top=10"),
        ({"similar_view": 30}, "similar_view=30"),
        ({"embeddings": torch.tensor([[1.0], [math.nan], [2.0]])}, r"rows \[1\]"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        select_triplets(**{"embeddings": torch.ones(3, 2), "views": [0, 1, 2], **arguments})


def test_the_product_of_large_tiles_is_the_plain_one():
    a, b = torch.randn(300, 400), torch.randn(400, 200).T
    torch.testing.assert_close(similarity.dot(a, b), a @ b.T, atol=1e-4, rtol=1e-4)
