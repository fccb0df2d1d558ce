import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda.method.losses import GoudaLoss
from opengait_gouda.recipes.contrast import part_contrast

from .naive import at_angles, distance


@given(st.integers(0, 1000), st.floats(0, 1))
def test_equations_2_and_3_as_loops(seed, margin):
    embeddings = torch.randn(12, 5, 3, generator=torch.manual_seed(seed))
    groups = embeddings.numpy().reshape(3, 4, 5, 3)
    _, terms = GoudaLoss(margin)(embeddings)
    assert terms["gouda"] == pytest.approx(
        sum(max(distance(a, p) - distance(a, n) + margin, 0) for a, _, p, n in groups), abs=1e-5
    )
    assert terms["ssl"] == pytest.approx(
        sum(max(distance(a, b) - distance(a, n) + margin, 0) for a, b, _, n in groups), abs=1e-5
    )


def test_a_case_worked_out_on_paper():
    _, terms = GoudaLoss()(at_angles(0, 0, 90, 60))  # D is 0 to a~, 1 to p and 0.5 to n.
    assert terms["gouda"] == pytest.approx(0.7)
    assert terms["ssl"] == 0


def test_contrast_on_paper():
    positive = torch.tensor([[0, 1, 0], [1, 0, 0], [0, 0, 0]]).bool()
    negative = torch.tensor([[0, 0, 1], [0, 0, 0], [0, 0, 0]]).bool()
    # Only the first anchor has a negative: cosines 0.5 and 0, at temperature 0.5.
    assert part_contrast(at_angles(0, 60, 90), positive, negative, 0.5) == pytest.approx(math.log(1 + math.exp(-1)) / 3)


def test_equation_4_weighs_its_terms():
    loss, _ = GoudaLoss(0.2, gouda_weight=2, ssl_weight=3)(at_angles(0, 60, 90, 60))  # The terms are 0.7 and 0.2.
    assert loss == pytest.approx(2 * 0.7 + 3 * 0.2)
    with pytest.raises(ValueError, match="groups of four"):
        GoudaLoss()(at_angles(0, 60, 90))
