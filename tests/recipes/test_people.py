import math

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from scipy.cluster.hierarchy import fcluster, linkage

from opengait_gouda.recipes.people import neighbours
from opengait_gouda.recipes.people.discriminant import SHRINKAGE, _discriminants
from opengait_gouda.recipes.people.groups import find_groups
from opengait_gouda.recipes.people.looks import link_groups
from opengait_gouda.recipes.people.neighbours import average_linkage, significant_level, similar_pairs


def together(labels):
    labels = np.asarray(labels)
    return labels[:, None] == labels


@given(st.integers(0, 10**6), st.integers(2, 40), st.floats(0.05, 0.9), st.sampled_from([3, 2048]))
def test_sparse_average_linkage_is_scipys(seed, count, level, tile):
    rows = F.normalize(torch.randn(count, 4, generator=torch.manual_seed(seed)))
    expected = fcluster(linkage(rows.double(), "average", "cosine"), 1 - level, "distance")
    neighbours.TILE, usual = tile, neighbours.TILE
    pairs, neighbours.TILE = similar_pairs(rows, level), usual
    assert (together(average_linkage(pairs, level, rows)) == together(expected)).all()
    assert (together(average_linkage(sparse.csr_matrix((rows @ rows.T).numpy()), level)) == together(expected)).all()


@given(st.integers(0, 10**6))
def test_strangers_and_a_collapsed_model_give_no_pairs(seed):
    strangers, itself = F.normalize(torch.randn(300, 64, generator=torch.manual_seed(seed))), torch.arange(300)
    assert similar_pairs(strangers, significant_level(strangers, strangers, 0.25, itself)).nnz <= 2
    collapsed = strangers[:1].expand(300, -1)
    assert significant_level(collapsed, collapsed, 0.25, itself) == math.inf


def test_stretches_of_one_walk_share_a_group():
    origin = np.arange(60) // 3
    parts = torch.randn(60, 4, 16, generator=torch.manual_seed(0))
    assert (together(find_groups(parts, torch.arange(60) % 3, origin)) == together(origin)).all()


def test_coats_are_linked_to_their_wearers_by_whichever_parts_a_coat_leaves_alone():
    torch.manual_seed(0)
    covered = torch.tensor([1.0, 0, 1, 1, 0, 1])[:, None]  # Not strips from top to bottom.
    person, group = torch.arange(960) // 24, torch.arange(960) // 8
    bodies, coats = torch.randn(40, 6, 24), 1.5 * torch.randn(3, 6, 24)
    in_coat = (group % 3 == 0)[:, None, None] * covered
    parts = torch.lerp(bodies[person], coats[person % 3], in_coat) + 0.7 * torch.randn(960, 6, 24)
    changes = covered * torch.randn(200, 6, 24)
    assert (together(link_groups(parts - parts.mean(0), group, changes)) == together(person)).mean() > 0.998
    assert (together(link_groups(parts - parts.mean(0), group, 0 * changes)) == together(person)).mean() < 0.998


def test_people_are_found_where_a_few_directions_hold_nearly_all_of_the_variance():
    torch.manual_seed(0)
    person = torch.arange(400) // 10
    parts = torch.randn(40, 1, 128)[person] + 0.4 * torch.randn(400, 1, 128)
    parts[..., :2] = 60 * torch.randn(400, 1, 2)
    group = find_groups(parts - parts.mean(0), torch.arange(400) % 5, np.arange(400))
    assert len(group.unique()) < 150 and (together(group) <= together(person)).mean() > 0.999


@given(st.integers(0, 10**6), st.integers(1, 20))
def test_the_discriminants_are_scipys_whatever_the_rank_of_the_signal(seed, rank):
    generator = torch.Generator().manual_seed(seed)
    people, walks = (torch.randn(1, count, 16, generator=generator) for count in (rank, 60))
    signal, noise = people.mT @ people, walks.mT @ walks
    ratios, directions = _discriminants(signal, noise, rank + 2)
    shrunk = noise[0] + SHRINKAGE * noise[0].diag().mean() * torch.eye(16)
    np.testing.assert_allclose(ratios[0], linalg.eigh(signal[0], shrunk)[0][-rank - 2 :], atol=1e-3)
    torch.testing.assert_close(signal[0] @ directions[0], shrunk @ directions[0] * ratios, atol=1e-2, rtol=1e-2)
