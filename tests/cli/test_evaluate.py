"""Scores mean what they say, and none is lost."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from opengait_gouda import GoudaError

from ..fixtures import dump, same_weights, write_tree
from .conftest import footage, gouda, gouda_json, summary

pytestmark = pytest.mark.usefixtures("no_figures")


def test_a_moved_run_gives_its_scores_again_and_says_what_they_rest_on(adapted):
    stored = summary()
    Path("mine.yaml").unlink()
    Path("mine.partition.json").unlink()
    shown = gouda("evaluate", adapted)
    assert "Protocol cross-camera: 12 people, 72 probes and 72 gallery sequences." in shown
    assert "{direct:.1f} -> {adapted:.1f}".format(**stored["rank1"]) in shown and "EER" in shown
    assert summary()["conditions"] == stored["conditions"]


def test_renaming_the_cameras_to_numbers_changes_no_score(adapted, home):
    names = {"cam1": "101", "cam2": "102", "cam3": "201"}
    write_tree(home / "numbered", {name.replace(name[4:8], names[name[4:8]]): x for name, x in footage(19, 30).items()})
    scores = gouda_json("evaluate", adapted, "--data", "numbered")
    assert scores["protocol"] == "cross-camera" and scores["rank1"] == summary()["rank1"]


def test_a_changed_partition_is_refused_and_the_scores_stay(adapted):
    stored = summary()
    Path("mine.partition.json").write_text(json.dumps({"TRAIN_SET": ["p01"], "TEST_SET": ["p18", "p19", "p20"]}))
    with pytest.raises(GoudaError, match="adapted on p18"):
        gouda("evaluate", "mine.yaml", "--force")
    Path("mine.partition.json").write_text(json.dumps({"TRAIN_SET": ["p01"], "TEST_SET": ["p19"]}))
    with pytest.raises(GoudaError, match="only p19 to score"):
        gouda("evaluate", "mine.yaml")
    Path("mine.partition.json").write_text(json.dumps({"TRAIN_SET": ["p01"], "TEST_SET": []}))
    with pytest.raises(GoudaError, match="TEST_SET is empty"):
        gouda("evaluate", "mine.yaml")
    assert summary() == stored


def test_other_data_is_scored_without_the_people_adapted_on(adapted, home):
    whole = gouda_json("evaluate", adapted, "--data", "masks")
    assert whole["rank1"] == summary()["rank1"] and "p08 and 10 more" in whole["test_set"]["notes"][0]

    namesakes = {name.replace("p2", "p0"): frames for name, frames in footage(21, 24).items()}
    write_tree(home / "namesakes", namesakes)
    with pytest.raises(GoudaError, match="--other-people"):
        gouda("evaluate", adapted, "--data", "namesakes")
    assert "4 people are too few" in gouda("evaluate", adapted, "--data", "namesakes", "--other-people")


def test_other_scores_are_filed_and_replace_the_reports_only_when_asked(adapted):
    stored = summary()
    other = gouda_json("evaluate", adapted, "--protocol", "any-view")
    assert not other["in_report"] and summary() == stored
    assert json.loads(Path(other["filed"]).read_text())["rank1"] == other["rank1"]
    gouda("evaluate", adapted, "--protocol", "any-view", "--force")
    assert summary()["protocol"] == "any-view" and len(list(adapted.glob("scores/*.json"))) == 2


def test_a_broken_test_sequence_is_named_in_the_scores_and_the_report(adapted):
    Path("masks/p20/cam1/walk1/walk1.pkl").write_bytes(b"")
    dump(Path("masks/p21/cam1/walk1/walk1.pkl"), np.zeros((9, 64, 64), np.uint8))
    shown = gouda("evaluate", adapted, "--force")
    assert "70 probes" in shown and "p20/cam1/walk1 (unreadable)" in shown and "p21/cam1/walk1 (blank)" in shown
    assert "p21/cam1/walk1" in (adapted / "report.html").read_text().partition("were not scored")[2]


def test_the_gain_is_over_the_better_of_the_sources_two_metrics(adapted):
    scores = gouda_json("evaluate", adapted, "--set", "evaluator_cfg.metric=euc")
    by_metric = {metric: each["rank1"] for metric, each in scores["conditions"]["all"]["direct_by_metric"].items()}
    assert by_metric.keys() == {"cos", "euc"} and by_metric["cos"] != by_metric["euc"]
    assert scores["rank1"]["direct"] == max(by_metric.values()) == by_metric[scores["direct_metric"]]


def test_an_export_holds_what_embed_gives_and_replaces_no_file(adapted):
    gouda("evaluate", adapted, "--export", "both.npz")
    gouda("embed", "masks/p19", "--run", adapted, "--out", "adapted.npz")
    gouda("embed", "masks/p19", "--out", "direct.npz")
    for model in ("direct", "adapted"):
        np.testing.assert_allclose(np.load(f"{model}.npz")["embedding"], np.load("both.npz")[model][:6], atol=1e-4)
    for command in (["evaluate", adapted, "--export"], ["embed", "masks/p19", "--out"]):
        Path("notes.npz").write_text("mine")
        with pytest.raises(GoudaError, match="exists"):
            gouda(*command, "notes.npz")
        assert Path("notes.npz").read_text() == "mine"


def test_an_unfinished_run_says_so(adapted):
    (adapted / "summary.json").write_text(json.dumps({**summary(), "finished": False}))
    for command in (
        ["evaluate"],
        ["report"],
        ["compare"],
        ["keep", "--iter", 0],
        ["embed", "masks", "--out", "x", "--run"],
    ):
        with pytest.raises(GoudaError, match="unfinished"):
            gouda(*command, adapted)


def test_keep_changes_the_model_the_summary_and_the_report_together(adapted):
    stored, best = summary(), torch.load(adapted / "best.pt")["model"]
    source = gouda_json("evaluate", adapted, "--iter", 0)
    assert source["rank1"]["adapted"] == stored["rank1"]["direct"] and summary() == stored
    with pytest.raises(GoudaError, match="Those kept: 0, 1"):
        gouda("keep", adapted, "--iter", 999)

    gouda("keep", adapted, "--iter", 0)
    assert summary()["selected_iteration"] == 0 and summary()["rank1"] == source["rank1"]
    assert not same_weights(torch.load(adapted / "best.pt")["model"], best)
    assert "is iteration 0" in (adapted / "report.html").read_text()
    gouda("keep", adapted, "--iter", 1)
    assert summary() == stored and same_weights(torch.load(adapted / "best.pt")["model"], best)

    Path(source["filed"]).unlink()
    gouda("keep", adapted, "--iter", 0)
    assert "rank1" not in summary() and "Recognition" not in (adapted / "report.html").read_text()


def test_seeds_share_a_row_and_other_settings_get_their_own(adapted, home):
    (row,) = gouda_json("run", "mine.yaml", "--seeds", 2, "--set", "holdout=20")
    assert (row["run"], row["runs"], row["people"]) == ("runs/mine-seed*", 2, 12)

    # The solve draws nothing at random, so one seed's score is moved to give the row a spread.
    scores = [summary(f"runs/mine-seed{seed}") for seed in (0, 1)]
    scores[1]["rank1"]["adapted"] = scores[0]["rank1"]["adapted"] - 2
    Path("runs/mine-seed1/summary.json").write_text(json.dumps(scores[1]))
    shutil.move(adapted, "=a_b&c")
    runs = ["=a_b&c", "runs/mine-seed0", "runs/mine-seed1", "runs/../runs/mine-seed1"]
    alone, seeds = gouda_json("compare", *runs)
    assert seeds["Rank-1"] == pytest.approx(scores[0]["rank1"]["adapted"] - 1, abs=0.01)
    assert (seeds["Rank-1 sd"], seeds["runs"], alone["Rank-1 sd"]) == (1.41, 2, None)
    assert "holdout=20" in seeds["differs in"]

    assert "± 1.4" in gouda("compare", *runs, "--out", "table.tex")
    assert r"=a\_b\&c & instant" in Path("table.tex").read_text() and r"$\pm$ 1.4" in Path("table.tex").read_text()
    assert gouda("compare", *runs, "--format", "csv").splitlines()[1].startswith("'=a_b&c,instant")
