import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import GoudaError
from opengait_gouda.evaluation import distances, metrics
from opengait_gouda.evaluation.metrics import gain_interval, place_matrix, retrieve
from opengait_gouda.evaluation.protocols import make_protocol
from opengait_gouda.method.similarity import unit_rows

from .layouts import CASIA, at_angles, folders, layout, noisy


def between_cameras(names):
    return make_protocol(folders(names, cameras=[name.split("/")[1] for name in names]))


def test_cross_view_and_grew_star_on_paper():
    names, points = ["a/x", "a/y", "a/z", "b/x", "b/y"], at_angles(0, 5, 50, 80, 30)
    # a/y is too close in view to count for a/x. Ranks: 2, 2, 3 (behind both of b), 2 and 4.
    found = retrieve(points, make_protocol(folders(names), views=lambda: [0, 10, 90, 180, 270]))["all"]
    assert found.rows.rank.tolist() == [2, 2, 3, 2, 4]
    assert found.figures()["map"] == pytest.approx(100 * (1 / 2 + 1 / 2 + (1 / 3 + 2 / 4) / 2 + 1 / 2 + 1 / 4) / 5)
    assert retrieve(points, make_protocol(folders(names), "grew-star"))["all"].rows.rank.tolist() == [1, 2]
    with pytest.raises(GoudaError, match="one folder for each person"):
        retrieve(points, make_protocol(folders(list("abcde")), views=lambda: [0, 90, 0, 90, 0]))


def test_a_match_from_the_probes_own_camera_does_not_count():
    names = [f"{person}/{camera}/{way}" for person in "ab" for camera in ("door", "hall") for way in ("to", "fro")]
    # Each walk is nearest to its own way back, and in the other camera to the other person.
    points = at_angles(0, 1, 100, 101, 90, 91, 10, 11)
    assert retrieve(points, make_protocol(folders(names), "any-view", list))["all"].figures()["rank1"] == 100
    assert retrieve(points, between_cameras(names))["all"].figures()["rank1"] == 0


@given(people=st.integers(2, 25), noise=st.floats(0.3, 3), tile=st.integers(5, 40))
def test_verification_and_open_set_figures_equal_plain_loops(people, noise, tile):
    names = layout(people, ["door", "hall", "yard"], ["to", "fro"])
    embeddings, (who, where) = noisy(names, noise), np.array([name.split("/")[:2] for name in names]).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distances, "TILE", tile)
        patch.setattr(metrics, "SORTED_AT_ONCE", tile * len(names))
        figures = retrieve(embeddings, between_cameras(names))["all"].figures()

    similarity = (unit_rows(embeddings) @ unit_rows(embeddings).T).numpy()
    same, counts = who[:, None] == who, where[:, None] != where
    genuine, impostor = similarity[same & counts], similarity[~same & counts]
    limit = np.sort(impostor)[::-1][len(impostor) // 100]
    bin_width = 1e-3
    assert np.mean(genuine > limit + bin_width) - 1e-9 <= figures["tar"] / 100 <= np.mean(genuine > limit) + 1e-9
    equal_error = min(max(np.mean(impostor >= at), np.mean(genuine < at)) for at in [*genuine, *impostor[::7]])
    assert figures["eer"] == pytest.approx(100 * equal_error, abs=0.3 + 400 / len(genuine))

    right, wrong = (np.where(mask & counts, similarity, -2).max(1) for mask in (same, ~same))
    limit = np.sort(wrong)[::-1][len(wrong) // 100]
    assert figures["open_set"] == pytest.approx(100 * np.mean((right > wrong) & (right > limit)), abs=200 / len(names))


def test_the_matrix_of_views_averages_to_rank_1():
    names = layout(6, ["nm-01", "nm-05"], ["000", "090", "180"])
    protocol, embeddings = make_protocol(folders(names)), noisy(names)
    found = retrieve(embeddings, protocol)
    matrix = place_matrix(embeddings, protocol, found)
    assert protocol.place_names == ["000", "090", "180"]
    assert matrix[~np.eye(3, dtype=bool)].mean() == pytest.approx(found["NM"].figures()["rank1"])


@pytest.mark.parametrize("figure", ["rank1", "map"])
def test_the_interval_holds_the_gain(figure):
    names = layout(20, CASIA, ["000", "090"])
    protocol = make_protocol(folders(names))
    before, after = (retrieve(noisy(names, noise), protocol) for noise in (2, 1.2))
    gain = np.mean([after[key].figures()[figure] - before[key].figures()[figure] for key in before])
    low, high = gain_interval(before, after, protocol.subjects, figure)
    assert 0 < low < gain < high
    assert gain_interval(before, before, protocol.subjects, figure) == [0, 0]


def test_ties_go_to_the_lower_index():
    names = ["a/x", "a/y", "b/x", "b/y"]
    found = retrieve(torch.ones(4, 3), make_protocol(folders(names), "any-view"))["all"]
    assert found.rows.nearest.tolist() == [1, 0, 0, 0]
