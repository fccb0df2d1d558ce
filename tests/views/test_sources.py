import math
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import GoudaError, estimate_views
from opengait_gouda.data.walkers.scenes import in_the_wild
from opengait_gouda.method.angles import view_gap
from opengait_gouda.views.estimate import Estimate, Stretch, around, summarise
from opengait_gouda.views.folders import from_folders
from opengait_gouda.views.sources import default_source
from opengait_gouda.views.table import read_table, write_table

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
