import numpy as np

from opengait_gouda.data.walkers.body import TRAITS
from opengait_gouda.data.walkers.camera import Camera
from opengait_gouda.data.walkers.scenes import source_walks, walk


def mean_frame(yaw, outfit="nm"):
    rng = np.random.default_rng(0)
    return walk(np.zeros(len(TRAITS)), np.arange(27.0), np.full(27, yaw), outfit, Camera(noise=0), rng).mean(0) / 255


def test_a_seed_fixes_the_walks():
    first, again, other = (next(source_walks(1, 1, 4, seed)).frames for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_at_90_degrees_the_walker_heads_left():
    def trailing(frame):  # The lifted heel is behind.
        return frame[48:56, 32:].sum() - frame[48:56, :12].sum()

    assert trailing(mean_frame(90)) > 0 > trailing(mean_frame(270))


def test_a_coat_and_a_bag_add_to_the_body():
    assert min(mean_frame(90, "cl").sum(), mean_frame(90, "bg").sum()) > mean_frame(90).sum()
