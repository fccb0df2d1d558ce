import re

import numpy as np
import pytest
import torch

from opengait_gouda.body_shape.priors import read_priors, write_betas
from opengait_gouda.plugin.body_shape import network_class
from opengait_gouda.plugin.network import bare_network
from tools.training.sources import NARROW

from ..fixtures import QUICK, last_weights, same_weights, walks

GLN = {
    "model": "GLN",
    "class_num": 7,
    "lateral_dim": 8,
    "hidden_dim": 8,
    "dropout": 0.5,
    "in_channels": [1, 4, 4, 8],
    "SeparateFCs": {"in_channels": 8, "out_channels": 8, "parts_num": 93},
    "bin_num": [16, 8, 4, 2, 1],
    "Lateral_pretraining": True,
}


def supervised(bench, model, **blocks):
    sampler = {"batch_size": [4, 2], "frames_num_fixed": 3}
    sections = {
        "trainer_cfg": {
            "total_iter": 2,
            "save_iter": 2,
            "with_test": False,
            "save_name": "run",
            "sampler": sampler,
        },
        "evaluator_cfg": {"restore_hint": 2, "save_name": "run"},
        "model_cfg": GLN if model == "GLN" else {**NARROW[model], "class_num": 7},
    }
    bench.config("GaitSet" if model == "GLN" else model, None, **sections, **blocks)
    return bench.folder / f"output/CASIA-B/{model}/run/checkpoints/run-00002.pt"


@pytest.fixture
def priors(bench):
    covered = list(walks())[::2]
    write_betas(bench.folder / "priors.csv", covered, np.random.default_rng(0).normal(5, 0.1, (len(covered), 10)))
    return bench.folder / "priors.csv"


@pytest.mark.parametrize(("model", "ranks"), [("GaitSet", 2), ("GaitGL", 1), ("GLN", 1)])
def test_the_branch_trains_and_then_tests_without_priors(bench, priors, model, ranks):
    supervised(bench, model, body_shape={"priors": str(priors), "export": "shapes.csv"})
    output = bench.main(ranks=ranks)
    assert "cover 70 of 140" in output and re.search(r"shape_distillation=[1-9]", output)
    priors.unlink()
    assert "NM@R1" in bench.main("--phase", "test")
    inferred = read_priors(bench.folder / "shapes.csv", 10)
    assert len(inferred) == 60 and np.mean(list(inferred.values())) == pytest.approx(5, abs=0.5)


def test_a_model_with_the_branch_can_be_adapted(bench, priors):
    trained = supervised(bench, "GaitPart", body_shape={"priors": str(priors), "fusion": "gru"})
    bench.main()
    block = {**QUICK, "curriculum": [30], "embed_frames": 3, "source_checkpoint": str(trained)}
    bench.config("GaitPart", block, body_shape={"fusion": "gru"}, novel_view={"train_views": [0, 54]})
    bench.main()
    before, after = (
        {k: v for k, v in w.items() if "shape_branch.layers" in k}
        for w in (torch.load(trained)["model"], last_weights(bench.run))
    )
    assert before and not same_weights(before, after) and bench.summary()["target"]["sequences"] == 70


def test_novel_views_train_on_one_side_and_test_on_the_other(bench, priors):
    supervised(bench, "GaitPart", novel_view={"train_views": [0, 54]}, body_shape={"priors": str(priors)})
    assert "of 70 training sequences" in bench.main()
    per_view = re.search(r"NM@R1: \[(.*)\]", bench.main("--phase", "test"))[1]
    assert len(per_view.split()) == 2  # 108 and 144, of the four.


def test_a_checkpoint_of_release_0_1_loads_into_the_whole_model(bench):
    cfgs = {"model_cfg": NARROW["GaitPart"], "body_shape": {}}
    old, new = (bare_network(network_class(cfgs, bench.path), NARROW["GaitPart"], "CASIA-B").eval() for _ in range(2))
    old.shape_branch.per_frame[2].bias = torch.nn.Parameter(torch.randn(128))
    del old.shape_branch.per_frame[3]
    new.load_state_dict(old.state_dict())
    clips = torch.rand(2, 3, 64, 44)
    torch.testing.assert_close(new.shape_branch(clips), old.shape_branch(clips))
