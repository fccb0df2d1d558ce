import math
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import GoudaError, estimate_views
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.data.tables import write_rows
from opengait_gouda.data.walkers.scenes import in_the_wild
from opengait_gouda.method.angles import view_gap
from opengait_gouda.registry import Registry
from opengait_gouda.views import sources
from opengait_gouda.views.estimate import STEADY, Estimate, Stretch, _steady_runs, around, summarise
from opengait_gouda.views.folders import from_folders
from opengait_gouda.views.sources import ViewSource, default_source, given_views
from opengait_gouda.views.table import doubted, read_table, write_table

from ..fixtures import dump, write_tree

NAMES = ["001/nm/a", "Zoë/bg 1/b"]
CLEAN = "sequence,view,confidence\n001/nm/a,22.5,1\nZoë/bg 1/b,270,0.5\n"


@pytest.mark.parametrize(
    ("dataset", "folder", "view"),
    [
        ("CASIA-B", "018", 18),
        ("OU-MVLP", "255", 255),
        ("SUSTech1K", "090-near", 90),
        ("CCGR", "22_5_3.avi", 22.5),
        ("CCGR", "90_1.avi", 90),
        ("CCGR", "over.avi", math.nan),
        ("mine", "45", 45),
    ],
)
def test_folder_names_that_are_angles(dataset, folder, view):
    assert from_folders([f"a/b/{folder}"], dataset)[0].view == pytest.approx(view, nan_ok=True)


@pytest.mark.parametrize(
    ("dataset", "folders"),
    [
        ("CCPG", "01_0"),
        ("mine", "01_0"),
        ("mine", "45_1"),
        ("GaitLU-1M", "000"),
        ("Gait3D", "seq0"),
        ("mine", "1e2"),
        ("mine", "nan"),
        ("mine", "720"),
        ("mine", "00 01 02"),
        ("CASIA-B", "090-near"),
    ],
)
def test_names_that_only_look_like_numbers_are_refused(dataset, folders):
    with pytest.raises(GoudaError, match="views: silhouettes"):
        from_folders([f"a/b/{folder}" for folder in folders.split()], dataset)


def test_the_default_source():
    assert [default_source(name) for name in ("CASIA-B-pkl", "OUMVLP", "GREW", "mine", None)] == ["folders"] * 2 + [
        "silhouettes"
    ] * 3


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        f"sep=,\nMy views,,\n\n{CLEAN},,\n".encode(),
        CLEAN.replace("/", "\\").replace(",", " , ").replace("view", "View").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("270", "-90°").replace("0.5", "50%").encode(),
        CLEAN.replace("ë", "e\u0308").encode(),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "views.csv").write_bytes(content)
    assert read_table(tmp_path / "views.csv", NAMES) == [Estimate(22.5, 1), Estimate(270, 0.5)]


def test_missing_duplicate_unknown_and_unreadable_rows_are_named(tmp_path):
    path = tmp_path / "views.csv"
    path.write_text("sequence,view\n001/nm/a,1\n001/nm/a,2\nghost,45_1\n")
    with pytest.raises(
        GoudaError,
        match=r'(?s)line 4.*"45_1".*once: 001/nm/a \(line 3.*missing Zoë.*unknown sequences: ghost',
    ):
        read_table(path, NAMES)
    path.write_text("sequence,view\n001/nm/a,22,5\n")
    with pytest.raises(GoudaError, match="decimal comma"):
        read_table(path, NAMES[:1])
    path.write_text("sequence,view\n,degrees\n001/nm/a,22\n")
    with pytest.raises(GoudaError, match="line 2: the row names no sequence"):
        read_table(path, NAMES[:1])
    os.truncate(path, 2**30)
    with pytest.raises(GoudaError, match="limit"):
        read_table(path, NAMES)


def test_a_table_round_trips_and_holds_no_formula(tmp_path):
    estimates = {
        "=1+1/a": Estimate(10, 0.9, (Stretch(0, 0.4, 10), Stretch(0.6, 1, 100))),
        'b,"c': Estimate(359.9, 1),
    }
    write_table(tmp_path / "views.csv", {**estimates, "lost": Estimate()})
    *known, lost = read_table(tmp_path / "views.csv", [*estimates, "lost"])
    assert known == list(estimates.values()) and not lost.usable(0)
    assert "\n=" not in (tmp_path / "views.csv").read_text()


@given(st.floats(0, 360), st.integers(0, 100))
def test_a_moments_front_back_confusion_is_no_turn(view, seed):
    yaw = view + np.random.default_rng(seed).normal(0, 4, 80)
    yaw[30:36] += 180
    found = summarise(around(yaw, 8))
    assert view_gap(found.view, view) < 3 and not found.stretches and found.confidence > 0.85


def test_silhouettes_give_views_and_stretches_of_unseen_walkers(tmp_path):
    walks = list(in_the_wild(12, seed=5, turning=0.5))
    write_tree(tmp_path, {walk.name: walk.frames for walk in walks})
    dump(tmp_path / "short/a/b/c.pkl", walks[0].frames[:3])
    found = estimate_views(tmp_path)
    assert not found["short/a/b"].usable(0.5)
    assert np.mean([bool(found[walk.name].stretches) == (np.ptp(walk.yaw) > 0) for walk in walks]) > 0.85
    errors = [
        view_gap(part.view, walk.yaw[int((part.start + part.stop) / 2 * len(walk.yaw))])
        for walk in walks
        for part in found[walk.name].stretches or [Stretch(0, 1, found[walk.name].view)]
    ]
    assert np.median(errors) < 8


def naive_runs(course, shortest, low=0):
    spans = [(a, b) for b in range(len(course) + 1) for a in range(b) if np.ptp(course[a:b]) <= STEADY]
    start, stop = max(spans, key=lambda span: span[1] - span[0], default=(0, 0))
    if stop - start < shortest:
        return []
    before, after = naive_runs(course[:start], shortest, low), naive_runs(course[stop:], shortest, low + stop)
    return [*before, (low + start, low + stop), *after]


@given(st.lists(st.sampled_from([-20, -10, 0, 0, 10, 30]), min_size=1, max_size=30), st.integers(1, 4))
def test_stretches_are_the_longest_steady_runs_in_turn(turns, shortest):
    course = np.cumsum(turns).astype(float)
    assert _steady_runs(course, shortest) == naive_runs(course, shortest)


def test_a_source_from_another_package_is_found_by_name(tmp_path, monkeypatch):
    (tmp_path / "compass.py").write_text(
        "from opengait_gouda.views.estimate import Estimate\n"
        "from opengait_gouda.views.sources import Estimator\n"
        "class Compass(Estimator):\n"
        "    def estimate(self, index):\n"
        "        return Estimate({'north': 0, 'west': 90}[self.sequences.names[index]], 1)\n"
    )
    (package := tmp_path / "compass-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: compass\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[opengait_gouda.views]\ncompass = compass:Compass\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sources, "SOURCES", Registry("views", "source of views"))
    for name in ("north", "west"):
        dump(tmp_path / f"masks/{name}.pkl", None)
    assert estimate_views(tmp_path / "masks", "compass") == {"north": Estimate(0, 1), "west": Estimate(90, 1)}


def test_sequences_that_are_left_out_need_no_view(tmp_path):
    sequences = Sequences([None] * 2, ["a/090", "a/junk"])
    write_table(tmp_path / "views.csv", {"a/090": Estimate(90, 1)})
    for name in ("folders", str(tmp_path / "views.csv")):
        known, unknown = ViewSource(name).views(sequences, ProcessGroup(), skip={1})
        assert known == Estimate(90, 1) and not unknown.usable(0)


def test_views_are_taken_by_name_or_in_order():
    assert given_views({"b": Estimate(20, 0.5), "a": 10}, ["a", "b"]) == [Estimate(10, 1), Estimate(20, 0.5)]
    for views, message in (({"a": 1}, "lack the sequences b"), ([1], "2 sequences and 1 views"), ("ab", "angles")):
        with pytest.raises(GoudaError, match=message):
            given_views(views, ["a", "b"])


def test_a_view_with_low_confidence_is_explained():
    told = doubted(["sure", "edited", "unknown"], [Estimate(0, 1), Estimate(90, 0.2), Estimate()], 0.5)
    assert "1 (edited)" in told and "empty its confidence" in told


def test_no_cell_is_a_formula_but_numbers_stay(tmp_path):
    write_rows(tmp_path / "t.csv", ["subject", "similarity"], [("a", "=cmd()", "-0.5")])
    assert (tmp_path / "t.csv").read_text().endswith("a,'=cmd(),-0.5\n")
