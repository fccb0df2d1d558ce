import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import select_triplets
from opengait_gouda.compute import tiles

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
        patch.setattr(tiles, "TILE", tile)
        found = select_triplets(*problem, margin=margin, top=top)
    expected = naive_triplets(*problem, margin=margin, top=top)
    # A mutual pair's two confidences may differ in the last bit, so compare as sets unless the cut splits one.
    assert found.confidence.tolist() == pytest.approx([row[3] for row in expected], abs=1e-5)
    everything = {row[:3] for row in naive_triplets(*problem, margin=margin, top=1.0)}
    assert set(listed(found)) <= everything and len(found) == len(expected)


@pytest.mark.parametrize("tile", [2, 5, 768])
@pytest.mark.parametrize("seed", range(5))
def test_ties_go_to_the_lower_index(seed, tile, monkeypatch):
    monkeypatch.setattr(tiles, "TILE", tile)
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


@pytest.mark.parametrize("kept", [0, 2**30])
def test_every_pair_comes_once_in_blocks_no_larger_than_a_tile(monkeypatch, kept):
    monkeypatch.setattr(tiles, "TILE", 10)
    monkeypatch.setattr(tiles, "KEPT_BYTES", kept)
    views = torch.tensor([0.0] * 4 + [5] * 5 + [18] * 21 + [36] * 8 + [math.nan])
    seen = torch.zeros(len(views), len(views))
    for anchors, candidates, d in tiles.Distances(torch.ones(len(views), 2), views).between():
        assert max(d.shape) <= 10
        seen[anchors[:, None], candidates] += d.isfinite()
    assert torch.equal(seen[:-1, :-1], 1 - torch.eye(38)) and not seen[-1].any()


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
