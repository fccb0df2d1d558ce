import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import GoudaError
from opengait_gouda.body_shape import distillation
from opengait_gouda.body_shape.branch import ShapeBranch, temporal_shift
from opengait_gouda.body_shape.config import BodyShapeBlock
from opengait_gouda.body_shape.priors import read_priors, write_betas

from ..fixtures import RunsCode, dump

FUSIONS = ["shift", "max", "average", "rnn", "lstm", "gru"]
T = torch.tensor


def test_the_shift_takes_an_eighth_from_each_neighbour():
    shifted = temporal_shift(T([1.0, 2, 3]).view(1, 3, 1, 1, 1).expand(1, 3, 8, 1, 1), 0.125)[0, :, :, 0, 0].T
    assert shifted.tolist() == [[2, 3, 0], [0, 1, 2]] + [[1, 2, 3]] * 6


@given(st.sampled_from(FUSIONS), st.lists(st.integers(1, 4), min_size=2, max_size=3))
def test_packed_sequences_do_not_leak(fusion, lengths):
    torch.manual_seed(0)
    branch, packed = (
        ShapeBranch(BodyShapeBlock(fusion=fusion), 8).eval(),
        50 * torch.rand(1, sum(lengths), 64, 44),
    )
    torch.testing.assert_close(branch(packed, lengths), torch.cat([branch(one) for one in packed.split(lengths, 1)]))


def test_l2_and_hint_on_paper():
    student, teacher = T([[1.0, 2], [0, 0]]), T([[0.0, 0], [0, 3]])
    assert distillation.l2(student, teacher) == (5 + 9) / 2 / 2
    hint = distillation.Distillation("hint", 2)
    hint.hint.load_state_dict({"weight": 2 * torch.eye(2), "bias": torch.zeros(2)})
    assert hint(student, teacher, None) == (20 + 9) / 2 / 2


def test_crd_on_paper():
    # Cosines are 1 to the own prior and 0 to the other, so with N = 1 the ratios are e and 1, over their mean.
    own, other = 2 * math.e / (math.e + 1), 2 / (math.e + 1)
    expected = -math.log(own / (own + 1)) - math.log(1 - other / (other + 1))
    assert distillation.crd(torch.eye(2), torch.eye(2), T([0, 1]), temperature=1) == pytest.approx(expected)


def test_rkd_on_paper():
    # On a line, 0 1 2 against 0 2 1: distances over their mean of 4/3 differ by 3/4 in four of nine cells,
    # and the cosine flips by 2 at two vertices, in four of 27 cells.
    expected = 4 * 0.5 * 0.75**2 / 9 + 2 * 4 * 1.5 / 27
    assert distillation.rkd(T([[0.0], [1], [2]]), T([[0.0], [2], [1]])) == pytest.approx(expected, abs=1e-5)
    points = torch.randn(5, 3)
    assert distillation.rkd(points, 3 * points + 1) == pytest.approx(0, abs=1e-8)


def test_nst_on_paper():
    # Two orthogonal patterns against two equal ones: 1/2 + 1 - 2 x 1/2.
    assert distillation.nst(torch.eye(2), T([[1.0, 1], [0, 0]])) == pytest.approx(0.5)


@pytest.mark.parametrize("kind", ["crd", "rkd", "hint", "l2", "nst"])
@pytest.mark.parametrize("covered", [0, 1, 4])
def test_any_number_of_priors_in_a_batch_gives_finite_gradients(kind, covered):
    branch = ShapeBranch(BodyShapeBlock(distillation=kind), 8)
    shape = branch(torch.rand(4, 2, 64, 44))[:covered]
    branch.learn(shape, torch.ones(covered, 10), torch.arange(covered)).backward()
    assert branch.to_shape.weight.grad.isfinite().all()


def test_the_read_out_recovers_betas_from_any_linear_image_of_them():
    branch, mixing = ShapeBranch(BodyShapeBlock(), 8), 5 * torch.randn(10, 10, generator=torch.manual_seed(0))
    branch.mean += 2
    for betas in torch.randn(30, 16, 10):
        branch.learn(betas @ mixing + 10, betas, torch.arange(16))
    unseen = torch.randn(5, 10)
    torch.testing.assert_close(branch.betas(unseen @ mixing + 10), unseen, atol=0.05, rtol=0)


def test_weights_of_version_0_1_give_the_same_shapes():
    old, new, clips = (*(ShapeBranch(BodyShapeBlock(), 8) for _ in range(2)), torch.rand(2, 3, 64, 44))
    old.per_frame[2].bias = torch.nn.Parameter(torch.randn(128))
    del old.per_frame[3]
    new.load_state_dict(old.state_dict())
    torch.testing.assert_close(new.eval()(clips), old.eval()(clips))


def test_three_forms_of_priors_read_the_same(tmp_path):
    betas = np.arange(10, dtype=np.float32) / 4
    write_betas(tmp_path / "table.csv", ["001/nm-01/090"], betas[None])
    (tmp_path / "excel.csv").write_text(
        (tmp_path / "table.csv").read_text().replace(",", ";").replace(".", ","), "utf-8-sig"
    )
    dump(tmp_path / "gait3d/001/nm-01/090/090.pkl", np.tile(np.concatenate([np.ones(75), betas]), (3, 1)))
    for frame, offset in (("0001", -1), ("0020", 1)):
        dump(tmp_path / f"smplify/001/nm-01/090/results/{frame}/000.pkl", {"betas": betas[None] + offset})
    for name in ("table.csv", "excel.csv", "gait3d", "smplify"):
        assert {k: v.tolist() for k, v in read_priors(tmp_path / name, 10).items()} == {"001/nm-01/090": betas.tolist()}
    with pytest.raises(GoudaError, match="expected 16"):
        read_priors(tmp_path / "table.csv", 16)
    with pytest.raises(GoudaError, match="would run code"):
        read_priors(dump(tmp_path / "trap/a/b.pkl", RunsCode(tmp_path / "ran")).parents[1], 10)


def test_a_few_letters_of_utf_8_among_numbers_are_not_taken_for_windows_1252(tmp_path):
    (path := tmp_path / "priors.csv").write_bytes(
        "sequence,beta0,beta1\n001/nm-01/090,0.25,\N{MINUS SIGN}1.5\n".encode()
    )
    assert read_priors(path, 2)["001/nm-01/090"].tolist() == [0.25, -1.5]
