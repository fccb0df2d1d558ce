import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import stopping_criterion
from opengait_gouda.compute import tiles
from opengait_gouda.method import criterion

from .naive import at_angles, naive_criterion, problems


@given(problems(), st.sampled_from([1, 5]), st.sampled_from([4, 768]))
def test_equals_equation_1_as_loops(problem, k, tile):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "TILE", tile)
        assert stopping_criterion(*problem, k=k) == pytest.approx(naive_criterion(*problem, k))


def test_cases_worked_out_on_paper():
    points = at_angles(0, 10, 80, 90)
    assert stopping_criterion(points, [0, 355, 90, 90], k=1) == 1
    assert stopping_criterion(points, [0, 90, 0, 90], k=1) == 0
    assert stopping_criterion(points, [0, 90, 0, 90], k=2) == 0.5  # Only the two outer points reach their own view.
    # All tie, so the neighbour is 0, and 1 for 0 itself. Only 2 shares a view with its neighbour.
    assert stopping_criterion(at_angles(0, 0, 0, 0), [0, 90, 0, 90], k=1) == 0.25


def test_too_few_sequences_are_refused():
    with pytest.raises(ValueError, match="less than the 3 sequences"):
        stopping_criterion(torch.ones(3, 2), [0, 1, 2])


def test_random_neighbours_score_chance():
    views = (torch.arange(2000) % 4 * 45).double()
    chance = criterion.chance_criterion(views, 5, 10)
    assert chance == pytest.approx(5 * 499 / 1999)
    assert stopping_criterion(torch.randn(2000, 16, generator=torch.manual_seed(0)), views) == pytest.approx(
        chance, abs=0.1
    )


def test_half_retrieval_tells_identity_from_view_and_collapse():
    views = (torch.arange(40) % 2 * 90).double()
    people, by_view = torch.randn(40, 16), torch.eye(2)[torch.arange(40) % 2]
    assert criterion.half_retrieval(people, people, views, 10) == 1
    assert criterion.half_retrieval(by_view, by_view, views, 10) == 0.5
