import json
from pathlib import Path

import pytest
import torch
import yaml

from opengait_gouda import GoudaError
from opengait_gouda.recipes import DEFAULT, parse_block

from ..fixtures import dump, write_tree
from .conftest import footage, gouda, gouda_json, summary


def init(*arguments, out="a"):
    said = gouda("init", *arguments, "--out", f"{out}.yaml")
    written = yaml.safe_load(Path(f"{out}.yaml").read_text())
    return said, written, json.loads(Path(f"{out}.partition.json").read_text())


def test_flat_tracks_are_not_scored_and_every_default_is_shown(home):
    for at, frames in enumerate(list(footage(1, 1).values())[:5]):
        dump(home / f"tracks: #1/{at}.pkl", frames)
    said, written, partition = init("--data", "tracks: #1")
    assert "none is scored, since the tracks have no labels" in said
    assert partition == {"TRAIN_SET": list("01234"), "TEST_SET": []}
    uncommented = yaml.safe_load(Path("a.yaml").read_text().replace("\n  # ", "\n  "))
    as_written, as_shown = (
        [part.model_dump() for part in parse_block(each["gouda"])] for each in (written, uncommented)
    )
    assert as_written == as_shown and len(uncommented["gouda"]) > 15
    assert (written["gouda"]["recipe"], written["gouda"]["views"]) == (DEFAULT, "silhouettes")


def test_it_says_what_it_took_the_folders_for_and_one_setting_corrects_that(home):
    walks = list(footage(1, 2).values())
    write_tree(home / "site", {f"{('door', 'hall')[at % 2]}/{at}": frames for at, frames in enumerate(walks)})
    assert '"door" is the person' in init("--data", "site")[0]
    said, written, partition = init("--data", "site", "--layout", "camera/track", out="b")
    assert '"door" is the camera' in said and written["gouda"]["layout"] == "camera/track"
    assert len(partition["TRAIN_SET"]) == 12 and not partition["TEST_SET"]


def test_unlabelled_tracks_adapt_and_the_people_beside_them_are_scored(home):
    tracks = {f"track{at}": frames for at, frames in enumerate(footage(1, 2).values())}
    write_tree(home / "mixed", {**tracks, **footage(3, 6)})
    said, _, partition = init("--data", "mixed")
    assert partition == {"TRAIN_SET": list(tracks), "TEST_SET": ["p03", "p04", "p05", "p06"]}
    assert "Adapting on 12 tracks" in said and "4 people are scored. That is too few" in said


def test_labelled_people_are_handed_over_and_never_scored(home, no_figures):
    write_tree(home / "masks", footage(1, 10))
    _, written, partition = init("--data", "masks", "--labelled", "p09", "--labelled", "p01", "--recipe", "instant")
    assert written["gouda"]["labelled"] == ["p09", "p01"]
    assert partition["TEST_SET"] == ["p07", "p08", "p10"] and partition["TRAIN_SET"][:2] == ["p09", "p01"]
    gouda("run", "a.yaml")
    assert gouda_json("evaluate", "runs/a", "--data", "masks")["test_set"]["people"] == 3
    with pytest.raises(GoudaError, match='Did you mean "p09"'):
        init("--data", "masks", "--labelled", "p9", out="b")
    with pytest.raises(GoudaError, match="p07 must be in the TRAIN_SET"):
        init("--data", "masks", "--labelled", "p07", "--partition", "a.partition.json", out="b")


def test_it_keeps_the_sources_input_and_evaluation_and_refuses_a_model_at_once(home, opengait):
    write_tree(home / "masks", footage(1, 3))
    torch.save({"model": {"weight": torch.ones(1)}}, "source.pt")
    source = ["--config", opengait / "configs/gaitbase/gaitbase_ccpg.yaml", "--checkpoint", "source.pt"]
    with pytest.raises(GoudaError, match="does not fit"):
        init(*source, "--data", "masks", "--opengait", opengait)
    assert not list(home.glob("a.*"))

    said, written, _ = init(*source, "--data", "masks")
    stock = yaml.safe_load(source[1].read_text())
    assert "not tried" in said and written["data_cfg"]["data_in_use"] == stock["data_cfg"]["data_in_use"]
    for key in ("eval_func", "metric", "transform"):
        assert written["evaluator_cfg"][key] == stock["evaluator_cfg"][key]
    assert written["evaluator_cfg"]["sampler"]["frames_all_limit"] == 720


def test_new_footage_goes_on_from_a_run_and_remembers_whom_it_saw(adapted, home, no_figures):
    before = {path: path.read_bytes() for path in adapted.rglob("*") if path.is_file()}
    write_tree(home / "more", {**footage(19, 30), **footage(1, 1)})
    (home / "more/p01").rename(home / "more/p99")  # The same walks, under another name.
    init("--from", adapted, "--data", "more", "--recipe", "instant", out="more")
    gouda("run", "more.yaml")
    source = torch.load("runs/more/checkpoints/model-00000.pt")["model"]
    assert all(torch.equal(source[name], value) for name, value in torch.load(adapted / "best.pt")["model"].items())
    assert before == {path: path.read_bytes() for path in before}

    test = gouda_json("evaluate", "runs/more")["test_set"]
    assert test["people"] == 4 and "adapted on them: p99." in test["notes"][-1]
    assert summary("runs/more")["test_set"] == test
    with pytest.raises(GoudaError, match="holds the source"):
        Path("mine.yaml").unlink()
        gouda("init", "--from", adapted, "--data", "more", "--partition", "more.partition.json", "--out", "mine.yaml")
