import numpy as np
import torch

from opengait_gouda.data.walkers.scenes import camera_ring
from opengait_gouda.method.similarity import unit_rows
from opengait_gouda.models.bundled import pretrained, weights_path
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.models.wide_network import WideNetwork, mirrored
from tools.training.crowd.footage import film_walk
from tools.training.crowd.people import new_person


def filmed(people, views, frames=8):
    """[people, views, t, 64, 44], of people whom the training has not seen."""
    rng = np.random.default_rng(99)
    walks = [[film_walk(person, view, frames, rng) for view in views] for person in map(new_person, [rng] * people)]
    return torch.from_numpy(np.array(walks)) / 255


def test_the_weights_are_small():
    assert weights_path(WideNetwork).stat().st_size < 6e6


def test_walking_to_the_right_is_as_good_as_to_the_left():
    model, clips = pretrained(WideNetwork), filmed(6, [50, 90, 130]).flatten(0, 1)
    with torch.no_grad():
        torch.testing.assert_close(model(mirrored(clips)), model(clips), atol=1e-4, rtol=1e-4)


def test_people_seen_from_the_front_or_the_back_are_not_mirrored():
    clips = filmed(10, [0, 180]).flatten(0, 1)
    assert torch.equal(pretrained(WideNetwork).facing_left(clips), clips)


def test_the_order_of_frames_and_the_rest_of_the_batch_change_nothing():
    model = pretrained(WideNetwork)
    clips = torch.from_numpy(np.stack([walk.frames for walk in camera_ring(1, 0, 6)])) / 255
    with torch.no_grad():
        torch.testing.assert_close(model(clips[3:5].flip(1)), model(clips)[3:5], atol=1e-4, rtol=1e-4)


def test_it_knows_strangers_across_views_better_than_the_compact_model():
    probes, gallery = filmed(60, [30, 260]).unbind(1)

    def rank1(network):
        with torch.no_grad():
            first, second = (unit_rows(pretrained(network)(clips)) for clips in (probes, gallery))
        return ((first @ second.T).argmax(1) == torch.arange(60)).float().mean()

    assert rank1(WideNetwork) > rank1(SetNetwork) + 0.1
