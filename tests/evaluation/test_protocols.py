"""Each public protocol against OpenGait's own evaluator, under both of its metrics."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest

from opengait_gouda import GoudaError
from opengait_gouda.evaluation.metrics import retrieve
from opengait_gouda.evaluation.protocols import make_protocol
from opengait_gouda.plugin.checkout import import_opengait

from .layouts import CASIA, folders, layout, noisy

ROUNDING = 0.006  # OpenGait rounds each cell to two decimals.


@pytest.fixture(params=["cos", "euc"])
def both(request, opengait, monkeypatch):
    import_opengait(opengait)
    from evaluation import evaluator

    logged = []
    monkeypatch.chdir(opengait)
    monkeypatch.setattr(evaluator, "get_msg_mgr", lambda: SimpleNamespace(log_info=logged.append))

    def theirs(function, dataset, names, shown=slice(None)):
        embeddings, names = noisy(names)[shown].numpy(), np.array(names)[shown]
        levels = dict(zip(("labels", "types", "views"), map(list, zip(*(name.split("/") for name in names)))))
        with np.printoptions():  # One evaluator changes them.
            found = getattr(evaluator, function)({"embeddings": embeddings, **levels}, dataset, metric=request.param)
        return {key.rpartition("/")[2]: value for key, value in found.items()}

    def ours(names, expected, asked=False, **known):
        protocol = make_protocol(folders(names, **known), expected if asked else None)
        assert protocol.name == expected
        return {name: found.figures() for name, found in retrieve(noisy(names), protocol, request.param).items()}

    return SimpleNamespace(theirs=theirs, ours=ours, logged=logged)


def rank1(figures):
    return [condition["rank1"] for condition in figures.values()]


def test_casia_b_and_its_novel_views(both):
    names = layout(12, CASIA, ["000", "090", "108", "144", "180"])
    whole = both.theirs("evaluate_indoor_dataset", "CASIA-B", names)
    novel = both.theirs("evaluate_indoor_dataset", "CASIA-B", names, [name[-3:] > "100" for name in names])
    assert rank1(both.ours(names, "casia-b")) == pytest.approx(list(whole.values()), abs=ROUNDING)
    assert rank1(both.ours(names, "novel-view", asked=True)) == pytest.approx(list(novel.values()), abs=ROUNDING)
    assert 20 < whole["NM@R1"] < 90


def test_casia_e(both):
    scenes = ["scene1", "scene2", "scene3_s"]
    kinds = [f"{height}-{scene}-{look}-1" for height in "HL" for scene in scenes for look in ("nm", "bg", "cl")]
    names = layout(8, kinds, ["000", "045", "180", "270"])
    expected = both.theirs("evaluate_indoor_dataset", "CASIA-E", names)
    assert rank1(both.ours(names, "casia-e")) == pytest.approx(list(expected.values()), abs=ROUNDING)


def test_oumvlp(both):
    names = layout(30, ["00", "01"], ["000", "015", "270"])
    expected = both.theirs("evaluate_indoor_dataset", "OUMVLP", names)["NM@R1"]
    assert rank1(both.ours(names, "oumvlp", dataset="OU-MVLP")) == pytest.approx([expected], abs=ROUNDING)


def test_sustech1k(both):
    kinds = ["00-nm", "01-nm", "01-bg", "02-cl-bg", "01-cr", "03-ub", "01-uf-nt", "04-oc", "05-bg"]
    names = layout(9, kinds, ["000", "000-far", "090-near", "270"])
    expected = both.theirs("evaluate_indoor_dataset", "SUSTech1K", names)
    assert rank1(both.ours(names, "sustech1k")) == pytest.approx(list(expected.values()), abs=ROUNDING)
    assert make_protocol(folders(names)).headline == ["Overall"]


def test_ccpg_by_pairs_of_cameras_and_as_re_identification(both):
    kinds = ["U0_D0", "U0_D0_BG", "U1_D0", "U1_D1", "U2_D2", "U0_D3", "U3_D3"]
    names = layout(12, kinds, ["01_0", "01_1", "02_0", "03_0", "10_0"])
    matrices = both.theirs("evaluate_CCPG", "CCPG", names).values()
    expected = [matrix[~np.eye(4, dtype=bool)].mean() for matrix in matrices]
    assert rank1(both.ours(names, "ccpg")) == pytest.approx(expected, abs=ROUNDING)

    lines = [line for line in both.logged if str(line).startswith("CL:")]
    figures = both.ours(names, "ccpg-reid", asked=True)
    for line, figure in zip(lines, ("rank1", "map")):
        printed = [float(number) for number in re.findall(r"[\d.]+", line)]
        assert [condition[figure] for condition in figures.values()] == pytest.approx(printed, abs=1e-3)


@pytest.mark.parametrize(
    ("dataset", "key", "function", "protocol"),
    [("Gait3D", "PROBE_SET", "evaluate_Gait3D", "gait3d"), ("CCGR-MINI", "GALLERY_SET", "evaluate_CCGR_MINI", "ccgr")],
)
def test_sets_that_the_partition_lists(both, opengait, dataset, key, function, protocol):
    listed = sorted(json.loads((opengait / f"datasets/{dataset}/{dataset}.json").read_text())[key])[:60]
    people = sorted({name.partition("-")[0] for name in listed})
    names = [name.replace("-", "/") for name in listed] + [f"{who}/cam{at}/seq0" for who in people for at in range(3)]
    expected = both.theirs(function, dataset, names)
    figures = both.ours(names, protocol, **{key.lower(): listed})["all"]
    assert [figures[key] for key in ("rank1", "rank5", "rank10", "map")] == pytest.approx(
        [expected[key] for key in ("Rank-1", "Rank-5", "Rank-10", "mAP")], abs=1e-3
    )


def test_grew(both):
    names = [f"{person}/{kind}/x{person}" for person in range(40) for kind in ("01", "02")]
    expected = both.theirs("evaluate_real_scene", "GREW", names)
    figures = both.ours(names, "grew", dataset="GREW")["all"]
    assert [figures["rank1"], figures["rank5"]] == pytest.approx([expected["Rank-1"], expected["Rank-5"]], abs=ROUNDING)


def test_own_footage_is_matched_between_cameras_else_between_views_else_as_it_is():
    names = layout(5, ["00", "01"], ["101", "102", "201"])
    cameras = [name[-3:] for name in names]
    to_and_fro = [90.0 + 180 * ("/01/" in name) for name in names]
    one_misjudged = [0.0] + [90.0] * (len(names) - 1)
    assert make_protocol(folders(names, cameras=cameras)).name == "cross-camera"
    assert make_protocol(folders(names, cameras=["door"] * len(names)), views=lambda: to_and_fro).name == "cross-view"
    assert make_protocol(folders(names), views=lambda: one_misjudged).name == "any-view"


@pytest.mark.parametrize(
    ("name", "cause"), [("casia", 'Did you mean "casia-'), ("ccpg", "no probes"), ("cross-camera", "layout")]
)
def test_a_protocol_that_does_not_fit_says_why(name, cause):
    with pytest.raises(GoudaError, match=cause):
        make_protocol(folders(["a/x", "a/y"]), name)
