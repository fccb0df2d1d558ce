"""The CUDA path without OpenGait. plugin/test_main.py has the rest."""

import pytest
import torch

from opengait_gouda import adapt, select_triplets, stopping_criterion
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.evaluation import metrics
from opengait_gouda.evaluation.protocols import make_protocol
from opengait_gouda.method.matches import match_sequences

from .fixtures import QUICK, QUICK_FAST, Tiny, in_memory, last_weights, same_weights, walks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def test_mining_and_sc_equal_the_cpus():
    torch.manual_seed(0)
    views = (torch.arange(2000) % 10 * 36).double()
    embeddings = torch.randn(100, 16, 4).repeat_interleave(20, 0) + 0.5 * torch.randn(2000, 16, 4)
    on_cpu, on_gpu = select_triplets(embeddings, views), select_triplets(embeddings.cuda(), views)
    torch.testing.assert_close(on_gpu.confidence.cpu(), on_cpu.confidence)
    assert stopping_criterion(embeddings.cuda(), views) == pytest.approx(
        stopping_criterion(embeddings, views), abs=0.01
    )
    counts = [
        len(match_sequences(embeddings, views, 20, ProcessGroup(device=torch.device(d))).anchor)
        for d in ("cpu", "cuda")
    ]
    assert counts[1] == pytest.approx(counts[0], rel=0.01)


def test_scores_equal_the_cpus(monkeypatch):
    protocol, embeddings = make_protocol(list(walks()), list), torch.randn(len(walks()), 8, 2)
    on_gpu = metrics.mean_figures(metrics.retrieve(embeddings, protocol))
    monkeypatch.setattr(metrics, "best_device", lambda: torch.device("cpu"))
    assert on_gpu == pytest.approx(metrics.mean_figures(metrics.retrieve(embeddings, protocol)))


@pytest.mark.parametrize("precision", ["auto", "float32"])
@pytest.mark.parametrize("settings", [QUICK, QUICK_FAST], ids=["paper", "fast"])
def test_adapt_trains_on_the_gpu(tmp_path, settings, precision):
    model = Tiny().cuda()
    assert adapt(model, **in_memory(), output=tmp_path, precision=precision, **settings)["finished"]
    assert model.head.weight.is_cuda and not same_weights(last_weights(tmp_path), Tiny().state_dict())
