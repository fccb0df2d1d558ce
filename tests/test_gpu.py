"""The CUDA path. `python -m tools.benchmarks gpu` runs this file, and then the benchmarks."""

import pytest
import torch

from opengait_gouda import adapt, select_triplets, stopping_criterion
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.method.losses import GoudaLoss

from .fixtures import INSTANT, QUICK, QUICK_FAST, Tiny, in_memory, last_weights, same_weights, walks
from .plugin.conftest import bench, opengaits_rank1, target  # noqa: F401

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
RECIPES = {"paper": QUICK, "fast": QUICK_FAST, "instant": INSTANT}


def test_mining_and_sc_equal_the_cpus():
    torch.manual_seed(0)
    views = (torch.arange(2000) % 10 * 36).double()
    embeddings = torch.randn(100, 16, 4).repeat_interleave(20, 0) + 0.5 * torch.randn(2000, 16, 4)
    on_cpu, on_gpu = select_triplets(embeddings, views), select_triplets(embeddings.cuda(), views)
    torch.testing.assert_close(on_gpu.confidence.cpu(), on_cpu.confidence)
    expected = stopping_criterion(embeddings, views)
    assert stopping_criterion(embeddings.cuda(), views) == pytest.approx(expected, abs=0.01)


def test_a_split_batch_has_the_whole_batchs_gradient():
    gradients = []
    for room in (12, 5):
        encoder = Encoder(Tiny().cuda().eval(), ProcessGroup(device=torch.device("cuda", 0)))
        inputs = encoder.collate([frames[:4] for frames in list(walks().values())[:12]])
        encoder.budget = room * encoder.bytes_to_learn(inputs)
        GoudaLoss()(encoder(inputs))[0].backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in encoder.module.parameters()]))
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[0].norm()


@pytest.mark.parametrize("precision", ["auto", "float32"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_adapt_trains_on_the_gpu(tmp_path, recipe, precision):
    model = Tiny().cuda()
    assert adapt(model, **in_memory(), output=tmp_path, precision=precision, **RECIPES[recipe])["finished"]
    assert model.head.weight.is_cuda and not same_weights(last_weights(tmp_path), Tiny().state_dict())


@pytest.mark.parametrize(
    ("model", "recipe"), [("GaitSet", "instant"), ("GaitGL", "paper"), ("GaitBase", "fast"), ("DeepGaitV2", "fast")]
)
def test_main_py_adapts_and_scores_as_opengaits_evaluator_does(bench, model, recipe):  # noqa: F811
    bench.config(model, RECIPES[recipe])
    ranks = min(2, torch.cuda.device_count())
    bench.main(ranks=ranks, gpu=True)
    theirs = opengaits_rank1(bench.main("--phase", "test", ranks=ranks, gpu=True))
    assert bench.summary()["conditions"]["NM"]["adapted"]["rank1"] == pytest.approx(theirs["NM"], abs=0.011)
