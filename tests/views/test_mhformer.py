import numpy as np
import pytest
import torch

from opengait_gouda import GoudaError, estimate_views
from opengait_gouda.views.mhformer import MHFormer
from tools.benchmarks.mhformer import find_upstream, upstream_model

from ..fixtures import dump
from .skeletons import coco_2d


@pytest.fixture
def upstream():
    if not find_upstream():
        pytest.skip("MHFORMER_ROOT names no MHFormer checkout")
    pytest.importorskip("timm")
    return upstream_model


@pytest.mark.parametrize("window", [27, 81, 351])
def test_outputs_equal_upstreams(tmp_path, upstream, window):
    theirs = upstream(window, tmp_path / "model.pth")
    joints = torch.randn(2, window, 17, 2)
    with torch.no_grad():
        torch.testing.assert_close(MHFormer(tmp_path / "model.pth")(joints), theirs(joints), atol=1e-4, rtol=1e-4)


def test_a_url_is_fetched_once_and_any_length_is_lifted(tmp_path, upstream, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    upstream(27, served := tmp_path / "model.pth")
    dump(tmp_path / "poses/a/b.pkl", coco_2d(90))
    first = estimate_views(tmp_path / "poses", "mhformer", mhformer_checkpoint=served.as_uri())
    served.unlink()
    assert estimate_views(tmp_path / "poses", "mhformer", mhformer_checkpoint=served.as_uri()) == first
    assert 0 <= first["a"].view < 360
    assert [MHFormer(served.as_uri()).lift(np.ones((n, 17, 2))).shape for n in (1, 55)] == [
        (1, 17, 3),
        (55, 17, 3),
    ]


def test_another_checkpoint_is_refused(tmp_path):
    torch.save({"model": {}}, tmp_path / "gait.pt")
    with pytest.raises(GoudaError, match="not one of MHFormer's"):
        MHFormer(tmp_path / "gait.pt")
