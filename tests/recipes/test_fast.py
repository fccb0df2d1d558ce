import pytest
import torch
from torch import nn

from opengait_gouda import GoudaError, adapt
from opengait_gouda.models.bundled import pretrained
from opengait_gouda.models.set_network import SetNetwork
from tools.training.sources import rescaled

from ..fixtures import INSTANT, QUICK_FAST, Tiny, in_memory, last_weights, same_weights
from .conftest import rank1

pytestmark = pytest.mark.usefixtures("no_report")
BRIEF = {"repeats": 2, "curriculum": [100]}


def changed(model, source):
    return {name for name, value in model.state_dict().items() if not torch.equal(value, source.state_dict()[name])}


def test_instant_gains_in_one_pass_without_gradients(target):
    model, clips = pretrained(SetNetwork).requires_grad_(False), []
    before = rank1(model)
    model.register_forward_hook(lambda module, inputs, output: clips.append(len(output)))
    summary = adapt(model, **target, recipe="instant")
    assert sum(clips) < 2 * len(target["sequences"])  # Some are also embedded under painted coats.
    assert rank1(model) > before + 8 and changed(model, pretrained(SetNetwork)) == {"per_strip"}
    assert 15 < summary["people_found"] < 90 and "again with the held-out" in summary["reason"]


def test_fast_gains_the_same_whatever_the_size_of_the_weights(target):
    models = [pretrained(SetNetwork), rescaled(0.1)]
    before = rank1(models[0])
    for model in models:
        adapt(model, **target, **BRIEF)
    assert rank1(models[0]) > before + 8 and rank1(models[1]) == pytest.approx(rank1(models[0]), abs=1.5)


def test_training_that_destroys_the_model_is_passed_over(target):
    model = pretrained(SetNetwork)
    before = rank1(model)
    summary = adapt(model, **target, lr=0.3, **BRIEF)
    assert summary["checks"][2]["people"] < summary["checks"][0]["people"]
    assert rank1(model) > before + 8 and changed(model, pretrained(SetNetwork)) == {"per_strip"}


@pytest.mark.parametrize("settings", [INSTANT, QUICK_FAST], ids=["instant", "fast"])
def test_one_camera_adapts(tmp_path, settings):
    summary = adapt(Tiny(), **{**in_memory(), "views": [90] * 160}, output=tmp_path, **settings)
    assert summary["selected_iteration"] and not summary["view_biased"]


def test_without_a_last_linear_layer_fast_trains_alone_and_instant_says_so(tmp_path):
    def model():
        return nn.Sequential(Tiny(), nn.Tanh())

    lines = []
    adapt(model(), **in_memory(), output=tmp_path, log=lines.append, **QUICK_FAST)
    assert any("trains alone" in line for line in lines)
    assert not same_weights(last_weights(tmp_path), model().state_dict())
    with pytest.raises(GoudaError, match="does not end in a linear layer"):
        adapt(model(), **in_memory(), **INSTANT)


def test_a_model_that_reads_motion_gets_every_frame():
    class Moving(Tiny):
        def forward(self, clips):
            return super().forward(clips.diff(dim=1).abs())

    longest = {}
    for model in (Tiny(), Moving()):
        lengths = []
        model.register_forward_hook(lambda module, inputs, output, seen=lengths: seen.append(inputs[0].shape[1]))
        target = in_memory(4)
        target["sequences"] = [frames.repeat(5, 0) for frames in target["sequences"]]
        adapt(model, **target, judge_tracks=False, **INSTANT)
        longest[type(model)] = max(lengths)
    assert longest == {Tiny: 20, Moving: 50}
