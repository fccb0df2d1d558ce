"""Whole adaptations on a simulated second device, which stands in for a GPU."""

import pytest
import torch

from opengait_gouda import adapt

from ..fixtures import INSTANT, QUICK, QUICK_FAST, Tiny, in_memory, last_weights, same_weights
from ..second_device import DEVICE, SecondDevice


def test_the_device_refuses_what_cuda_refuses():
    with SecondDevice():
        there = torch.ones(2, device=DEVICE)
        assert (there + torch.tensor(1.0))[torch.tensor([0])].device == DEVICE
        for mistake in (lambda: there + torch.ones(2), lambda: torch.ones(2)[there.long()], there.numpy):
            with pytest.raises((RuntimeError, TypeError), match="device"):
                mistake()
        assert there.cpu().numpy().sum() == 2


@pytest.mark.parametrize("settings", [QUICK, QUICK_FAST, INSTANT], ids=["paper", "fast", "instant"])
def test_adapt(tmp_path, settings, no_report):
    with SecondDevice() as device:
        model = Tiny().to(DEVICE)
        assert adapt(model, **in_memory(4), output=tmp_path, **settings)["finished"]
        assert model.head.weight.device == DEVICE and device.operations > 100
    assert not same_weights(last_weights(tmp_path), Tiny().state_dict())


def on_second_device():
    from opengait_gouda.evaluation import distances
    from opengait_gouda.plugin.compat import devices

    SecondDevice().__enter__()
    devices.local_device = distances.best_device = lambda: DEVICE


def test_main_py_adapts_and_scores(bench):
    bench.config(
        "GaitSet", {**QUICK_FAST, "repeats": 0.2, "embed_frames": 3, "views": "silhouettes", "min_confidence": 0}
    )
    bench.main(before=on_second_device)
    bench.main("--phase", "test", before=on_second_device)
    assert "rank1" in bench.summary()
