from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda.data.clips import Clips
from opengait_gouda.method.sampler import GoudaSampler
from opengait_gouda.method.triplets import Triplets


def sampler(count, **options):
    made, anchor = GoudaSampler(range(3 * count), **options), torch.arange(count)
    made.set_triplets(Triplets(anchor, anchor + count, anchor + 2 * count, torch.ones(count)))
    return made


@given(st.integers(1, 30), st.integers(1, 9), st.integers(1, 4), st.booleans())
def test_each_triplet_is_seen_as_often_as_asked_with_its_anchor_twice(count, size, repeats, shuffle):
    batches = list(sampler(count, batch_size=size, repeats=repeats, batch_shuffle=shuffle))
    groups = np.concatenate(batches).reshape(-1, 4)
    assert {len(batch) for batch in batches} == {4 * size} and len(groups) - repeats * count < size
    assert (groups == groups[:, :1] + [0, 0, count, 2 * count]).all()
    assert Counter(groups[: repeats * count, 0].tolist()) == dict.fromkeys(range(count), repeats)


def test_the_order_follows_the_seed_or_the_confidence():
    first, again, other = (list(sampler(20, batch_size=5, seed=seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert next(iter(sampler(20, batch_size=3, batch_shuffle=False)))[::4] == [0, 1, 2]


def test_misuse_is_named():
    with pytest.raises(ValueError, match="no triplets"):
        list(GoudaSampler(range(9)))
    with pytest.raises(ValueError, match="number of triplets"):
        GoudaSampler(range(9), batch_size=[8, 16])


@given(st.integers(2, 60), st.integers(1, 30), st.integers(1, 4))
def test_every_sequence_of_two_frames_has_two_different_clips(length, frames, step):
    clips = Clips(frames, step)
    taken = {tuple(clips.take(np.arange(length), start)) for start in range(clips.starts(np.array(length)))}
    assert len(taken) == clips.starts(np.array(length)) >= 2
    if length > frames:
        assert all(list(clip) == sorted(set(clip)) for clip in taken)
