import logging
import re

import numpy as np
import pytest
import torch

from opengait_gouda import GoudaError, adapt
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.partition import read_partition
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.evaluation.metrics import gain_interval, retrieve, view_matrix
from opengait_gouda.evaluation.protocols import make_protocol
from opengait_gouda.evaluation.report import verdict, write_report
from opengait_gouda.evaluation.scoring import LabelledSet
from opengait_gouda.plugin.checkout import import_opengait

from ..fixtures import QUICK, Tiny, walks
from ..method.naive import at_angles

CASIA = [f"nm-0{n}" for n in range(1, 7)] + ["bg-01", "bg-02", "cl-01", "cl-02"]


def noisy(names, noise=1.5):
    """Embeddings that are right about half of the time."""
    torch.manual_seed(0)
    people = np.unique([name.partition("/")[0] for name in names], return_inverse=True)[1]
    return torch.randn(people.max() + 1, 8, 3)[people] + noise * torch.randn(len(names), 8, 3)


def layout(people, kinds, views):
    """With a few sequences missing, as in the real sets."""
    names = [f"{person:03d}/{kind}/{view}" for person in range(people) for kind in kinds for view in views]
    return [name for at, name in enumerate(names) if at % 13]


@pytest.fixture
def theirs(opengait, monkeypatch):
    import_opengait(opengait)
    from evaluation import evaluator

    monkeypatch.chdir(opengait)
    monkeypatch.setattr(evaluator, "get_msg_mgr", lambda: type("Quiet", (), {"log_info": staticmethod(logging.debug)}))

    def evaluate(function, dataset, names, shown=slice(None)):
        embeddings, names = noisy(names)[shown].numpy(), np.array(names)[shown]
        levels = dict(zip(("labels", "types", "views"), map(list, zip(*(name.split("/") for name in names)))))
        found = getattr(evaluator, function)({"embeddings": embeddings, **levels}, dataset, metric="cos")
        return {key.rpartition("/")[2]: value for key, value in found.items()}

    return evaluate


def ours(names, protocol=None, probes=()):
    chosen = make_protocol(names, lambda: [0.0] * len(names), protocol, probes)
    return chosen.name, {condition: found.figures() for condition, found in retrieve(noisy(names), chosen).items()}


def test_casia_b_and_its_novel_views_equal_opengait(theirs):
    names = layout(12, CASIA, ["000", "090", "108", "144", "180"])
    for protocol, shown in ((None, slice(None)), ("novel-view", [name[-3:] > "100" for name in names])):
        expected = theirs("evaluate_indoor_dataset", "CASIA-B", names, shown)
        assert {f"{k}@R1": v["rank1"] for k, v in ours(names, protocol)[1].items()} == pytest.approx(
            expected, abs=0.005
        )
    assert ours(names)[0] == "casia-b" and 20 < expected["NM@R1"] < 90


def test_oumvlp_equals_opengait(theirs):
    names = layout(30, ["00", "01"], ["000", "015", "270"])
    name, figures = ours(names)
    assert name == "oumvlp" and figures["all"]["rank1"] == pytest.approx(
        theirs("evaluate_indoor_dataset", "OUMVLP", names)["NM@R1"], abs=0.005
    )


def test_gait3d_equals_opengait(theirs, opengait):
    probes = read_partition(opengait / "datasets/Gait3D/Gait3D.json").probes
    listed = [probe.replace("-", "/") for probe in sorted(probes)[:40]]
    names = listed + [f"{name.partition('/')[0]}/cam{camera}/seq0" for name in listed for camera in range(3)]
    expected, (name, figures) = theirs("evaluate_Gait3D", "Gait3D", names), ours(names, probes=probes)
    assert name == "gait3d"
    assert list(figures["all"].values()) == pytest.approx(
        [expected[k] for k in ("Rank-1", "Rank-5", "Rank-10", "mAP")], abs=1e-3
    )


def test_grew_equals_opengait(theirs):
    names = [f"{person}/{kind}/x{person}" for person in range(40) for kind in ("01", "02")]
    expected, figures = theirs("evaluate_real_scene", "GREW", names), ours(names, "grew")[1]["all"]
    assert [figures["rank1"], figures["rank5"]] == pytest.approx([expected["Rank-1"], expected["Rank-5"]], abs=0.005)


def test_any_folder_and_grew_star_on_paper():
    names, points = ["a/x", "a/y", "a/z", "b/x", "b/y"], at_angles(0, 5, 50, 80, 30)
    # a/y is too close in view to count for a/x. Ranks: 2, 2, 3 (behind both of b), 2 and 4.
    found = retrieve(points, make_protocol(names, lambda: [0, 10, 90, 180, 270]))["all"]
    assert found.rank.tolist() == [2, 2, 3, 2, 4]
    assert found.figures()["map"] == pytest.approx(100 * (1 / 2 + 1 / 2 + (1 / 3 + 2 / 4) / 2 + 1 / 2 + 1 / 4) / 5)
    assert retrieve(points, make_protocol(names, lambda: [0] * 5, "grew-star"))["all"].rank.tolist() == [1, 2]
    with pytest.raises(GoudaError, match="one folder for each person"):
        retrieve(points, make_protocol(list("abcde"), lambda: [0, 90, 0, 90, 0]))


def test_the_matrix_of_views_averages_to_rank_1():
    names = layout(6, ["nm-01", "nm-05"], ["000", "090", "180"])
    protocol, embeddings = make_protocol(names, list), noisy(names)
    found = retrieve(embeddings, protocol)
    views, matrix = view_matrix(embeddings, protocol, found)
    assert views.tolist() == [0, 90, 180]
    assert matrix[~np.eye(3, dtype=bool)].mean() == pytest.approx(found["NM"].figures()["rank1"])


def test_the_interval_holds_the_gain():
    names = layout(20, CASIA, ["000", "090"])
    protocol = make_protocol(names, list)
    before, after = (retrieve(noisy(names, noise), protocol) for noise in (2, 1.2))
    gain = np.mean([after[k].figures()["rank1"] - before[k].figures()["rank1"] for k in before])
    low, high = gain_interval(before, after, protocol.subjects)
    assert 0 < low < gain < high and gain_interval(before, before, protocol.subjects) == [0, 0]


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path):
    names = [f"<script>{name}" for name in walks()]
    sequences = Sequences(list(walks().values()), names)
    adapt(Tiny(), sequences, "folders", output=tmp_path, **QUICK)
    assert "Mistakes" not in (tmp_path / "report.html").read_text()
    LabelledSet(sequences, ProcessGroup()).compare(noisy(names, 3), noisy(names, 1), RunFolder(tmp_path))
    page = (tmp_path / "report.html").read_text()
    assert "Mistakes" in page and "&lt;script&gt;" in page and "<script" not in page
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    (tmp_path / "report.html").unlink()
    assert write_report(RunFolder(tmp_path)).read_text() == page


@pytest.mark.parametrize(("interval", "answer"), [([1, 5], "helped"), ([-1, 5], "no clear"), ([-5, -1], "did harm")])
def test_the_verdict_follows_the_interval(interval, answer):
    summary = {"sc": {"direct": 3, "chance": 1}, "view_biased": True, "selected_iteration": 5, "reason": ""}
    assert answer in verdict({**summary, "rank1": {"direct": 1, "adapted": 2}, "gain_interval": interval})[1][0]
