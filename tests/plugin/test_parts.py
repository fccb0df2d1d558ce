"""GoudaLoss and GoudaSampler as OpenGait builds and calls them, with nothing else of ours around them."""

from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from opengait_gouda import select_triplets


@pytest.fixture
def host(bench, monkeypatch):
    """OpenGait in this process, as its only rank."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    monkeypatch.setattr(import_module("utils.msg_manager"), "msg_mgr", import_module("utils").NoOp())
    yield
    dist.destroy_process_group()


def test_the_loss_aggregator_builds_equation_4_from_loss_cfg(host):
    options = {"margin": 0.5, "gouda_weight": 2, "ssl_weight": 3, "loss_term_weight": 10}
    aggregator = import_module("modeling.loss_aggregator").LossAggregator(
        [{"type": "GoudaLoss", "log_prefix": "gouda", **options}]
    )
    degrees = torch.tensor([0.0, 60, 90, 60], requires_grad=True)  # a, a~, p and n on a circle.
    embeddings = torch.stack([degrees.deg2rad().cos(), degrees.deg2rad().sin()], dim=1)[..., None]
    loss, info = aggregator({"gouda": {"embeddings": embeddings}})
    equation_2, equation_3 = 1 - 0.5 + 0.5, 0.5 - 0.5 + 0.5
    assert loss.item() == pytest.approx(10 * (2 * equation_2 + 3 * equation_3))
    assert info["scalar/gouda/ssl"] == pytest.approx(3 * equation_3)
    loss.backward()
    assert degrees.grad[2] > 0 > degrees.grad[3]  # The positive is pulled in, and the negative pushed out.


def test_the_stock_loader_serves_the_samplers_groups_of_four(host, target):
    sampler_cfg = {"type": "GoudaSampler", "batch_size": 3, "repeats": 2, "batch_shuffle": False}
    frames_cfg = {"sample_type": "fixed_ordered", "frames_num_fixed": 4, "frames_skip_num": 0}
    model = SimpleNamespace(cfgs={"trainer_cfg": {"sampler": {**sampler_cfg, **frames_cfg}}})
    get_loader = import_module("modeling.base_model").BaseModel.get_loader
    loader = get_loader(model, {**target, "dataset_name": "mine", "num_workers": 0})

    views = torch.tensor([float(view) for view in loader.dataset.views_list])
    triplets = select_triplets(torch.randn(len(views), 8, generator=torch.manual_seed(0)), views, margin=2, top=0.06)
    loader.batch_sampler.set_triplets(triplets)
    groups = torch.stack([triplets.anchor, triplets.anchor, triplets.positive, triplets.negative], dim=1)
    assert len(groups) == 9
    assert torch.equal(torch.tensor(list(loader.batch_sampler)), groups.repeat(2, 1).view(-1, 12))

    (clips,), _, _, seen, _ = next(iter(loader))
    assert [clip.shape for clip in clips] == [(4, 64, 64)] * 12
    assert seen == [loader.dataset.views_list[at] for at in groups[:3].flatten()]
