import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda.evaluation.matching import (
    Cohort,
    Gallery,
    rank_people,
    threshold_from_cohort,
    threshold_from_gallery,
)
from opengait_gouda.method.similarity import unit_rows

PEOPLE = torch.randn(3000, 16, 4, generator=torch.Generator().manual_seed(99))


def walks_of(people, each):
    owners = torch.as_tensor(people).repeat_interleave(each)
    return PEOPLE[owners] + 0.4 * torch.randn(len(owners), 16, 4), owners


def enrolled(count, each=3):
    torch.manual_seed(0)
    embeddings, owners = walks_of(range(count), each)
    return Gallery(embeddings, [f"{owner:04d}" for owner in owners.tolist()])


def passing(gallery, threshold, people):
    probes, _ = walks_of(people, 3)
    return float((rank_people(probes, gallery, 1).similarities > threshold.similarity).float().mean())


@given(owners=st.lists(st.sampled_from("abcde"), min_size=1, max_size=12), top=st.integers(1, 7))
def test_people_are_ranked_by_their_most_similar_walk(owners, top):
    torch.manual_seed(len(owners))
    gallery, probes = Gallery(torch.randn(len(owners), 5, 2), owners), torch.randn(3, 5, 2)
    ranking = rank_people(probes, gallery, top)
    for probe, people, similarities in zip(unit_rows(probes), ranking.people, ranking.similarities):
        by_walk = (unit_rows(gallery.embeddings) @ probe).tolist()
        best = {who: max(value for value, owner in zip(by_walk, owners) if owner == who) for who in owners}
        expected = sorted(best, key=best.get, reverse=True)[:top]
        assert gallery.people[people.numpy()].tolist() == expected
        assert similarities.tolist() == pytest.approx([best[who] for who in expected], abs=1e-5)


@pytest.mark.parametrize("size", [1, 20, 400])
@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_the_rate_holds_whatever_the_gallerys_size(size, rate):
    gallery = enrolled(size)
    embeddings, owners = walks_of(range(500, 1500), 2)
    threshold = threshold_from_cohort(Cohort(embeddings, [""] * len(owners)), gallery, rate)
    assert threshold.rate == pytest.approx(rate, rel=0.01)
    assert rate / 2 < passing(gallery, threshold, range(1500, 3000)) < 2 * rate


@pytest.mark.parametrize("known_by", ["embedding", "name"])
def test_enrolled_people_in_the_target_are_not_taken_for_strangers(known_by):
    gallery = enrolled(30)
    embeddings, owners = walks_of(range(300), 4)
    if known_by == "name":  # Too unlike the enrolled walks to be told by that.
        embeddings += 0.9 * torch.randn_like(embeddings) * (owners < 30)[:, None, None]
    cohort = Cohort(embeddings, [f"{owner:04d}" if known_by == "name" else "" for owner in owners.tolist()])
    threshold = threshold_from_cohort(cohort, gallery, 0.01)
    assert passing(gallery, threshold, range(30)) > 0.95
    assert 0.005 < passing(gallery, threshold, range(1500, 3000)) < 0.02


def test_a_gallery_sets_its_own_threshold_only_if_it_is_large_enough():
    assert threshold_from_gallery(enrolled(9), 0.01, 1000) is None
    assert threshold_from_gallery(enrolled(10, each=1), 0.01, 1000).rate == pytest.approx(1 / 11)
    gallery = enrolled(400)
    assert 0.005 < passing(gallery, threshold_from_gallery(gallery, 0.01, 1000), np.arange(1500, 3000)) < 0.02
