import copy
import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from opengait_gouda import GoudaError, adapt, embed, inference, load_model

from ..fixtures import INSTANT, Tiny, dump, write_tree
from .conftest import footage, gouda, gouda_json


def takes(first, last, take):
    return {name: frames for name, frames in footage(first, last).items() if name.endswith(f"walk{take}")}


@pytest.fixture
def match(adapted, home):
    """p19 to p24 are enrolled, and the probes are other walks of p19 to p30."""
    write_tree(home / "people", takes(19, 24, take=1))
    write_tree(home / "probes", takes(19, 30, take=2))

    def run(*options, run=adapted, gallery="people", probe="probes"):
        model = ["--run", run] if run else []
        return gouda_json(
            "match", *model, "--gallery", gallery, "--probe", probe, "--out", "m.csv", "--force", *options
        )

    return run


def named(result):
    """The person whom each probe is taken for, if any."""
    return {probe: ranked[0]["subject"] for probe, ranked in result["matches"].items() if ranked[0]["passes"]}


def test_a_run_on_its_own_names_the_enrolled_and_says_nobody_for_strangers(match, adapted):
    shutil.rmtree("masks")
    result = match("--top", 3, run=shutil.move(adapted, "elsewhere"))
    right = [probe for probe, person in named(result).items() if probe.startswith(person)]
    strangers = [probe for probe in named(result) if probe > "p25"]
    assert len(right) >= 12 and len(strangers) <= 2 and result["false_match_rate"] < 0.012

    with open("m.csv") as stream:
        rows = list(csv.DictReader(stream))
    assert list(rows[0]) == ["sequence", "rank", "subject", "similarity", "passes"] and len(rows) == 36 * 3
    assert all((float(row["similarity"]) > result["threshold"]) == (row["passes"] == "true") for row in rows)
    page = Path("m.html").read_text()
    assert page.count(": nobody</h3>") == 36 - len(named(result)) and page.count("<img") == 36 * 4


def test_a_gallery_is_embedded_once_and_a_new_walk_alone(match, monkeypatch):
    first, embedded, embed_whole = match(), [], inference.embed_whole

    def counting(encoder, sequences, index, *more):
        embedded.append(len(index))
        return embed_whole(encoder, sequences, index, *more)

    monkeypatch.setattr(inference, "embed_whole", counting)
    assert match() == first and embedded == [36]
    dump(Path("people/p19/cam1/walk1/walk1.pkl"), footage(25, 25)["p25/cam1/walk2"])
    changed = match()["matches"]["p25/cam1/walk2"][0]
    assert embedded == [36, 36, 1] and changed["subject"] == "p19" and changed["similarity"] > 0.999


def test_stored_embeddings_serve_as_gallery_and_probes_but_not_another_models(match, adapted):
    for folder in ("people", "probes"):
        gouda("embed", folder, "--run", adapted, "--out", f"{folder}.npz")
    assert named(match(gallery="people.npz", probe="probes.npz")) == named(match())
    with pytest.raises(GoudaError, match="another model"):
        match(run=None, gallery="people.npz")
    np.savez("short.npz", sequence=["a/1", "b/1"], embedding=np.ones((1, 48, 16)))
    np.savez("narrow.npz", sequence=["a/1"], embedding=np.ones((1, 48)))
    for stored, cause in (("short.npz", "differ in length"), ("narrow.npz", "cannot be compared")):
        with pytest.raises(GoudaError, match=cause):
            match(gallery=stored)


def test_with_no_target_a_small_gallery_claims_no_match(match):
    assert match(run=None)["threshold"] is None and "unknown" in Path("m.csv").read_text()
    assert match("--strangers", "masks/p01", run=None)["false_match_rate"] == pytest.approx(1 / 7)
    assert len(named(match("--threshold", -1, run=None))) == 36


def test_one_walk_each_and_bad_walks_and_odd_names(match, home):
    dump(home / "few/=<script>.pkl", footage(19, 19)["p19/cam2/walk1"])
    dump(home / "few/bo/bo.pkl", footage(20, 20)["p20/cam2/walk1"])
    dump(home / "few/blank/blank.pkl", np.zeros((9, 64, 64), np.uint8))
    for _ in range(2):  # The second time, the blank walk is the only one that is not stored.
        result = match(gallery="few", probe="probes/p19/cam2/walk2/walk2.pkl")
        assert [one["subject"] for one in result["matches"]["walk2"]] == ["=<script>", "bo"]
        assert list(result["left_out"]["gallery"]) == ["blank"]
    page = Path("m.html").read_text()
    assert "<script" not in page and "blank" in page and ",'=<script>," in Path("m.csv").read_text()
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    with pytest.raises(GoudaError, match="exists"):
        gouda("match", "--gallery", "few", "--probe", "probes", "--out", "m.csv")


def test_embed_takes_folders_and_arrays_and_a_loaded_model_adapts(adapted):
    model, walks = load_model(adapted), footage(19, 19)
    gouda("embed", "masks/p19", "--run", adapted, "--out", "p19.npz")
    names, embeddings = embed(copy.deepcopy(model), "masks/p19")
    assert names == np.load("p19.npz")["sequence"].tolist() and embeddings.shape == (6, 48, 16)
    torch.testing.assert_close(embeddings, torch.from_numpy(np.load("p19.npz")["embedding"]))
    torch.testing.assert_close(embed(model, list(walks.values()))[1], embeddings)
    torch.testing.assert_close(embed(model, walks["p19/cam1/walk1"])[1], embeddings[:1], atol=1e-4, rtol=0)
    assert not torch.allclose(embed(load_model(), "masks/p19")[1], embeddings)
    assert adapt(model, "masks", **INSTANT)["finished"]


def test_embed_names_what_it_cannot_read(home):
    write_tree(home / "masks", footage(1, 1))
    Path("masks/p01/cam1/walk1/walk1.pkl").write_bytes(b"")
    model = Tiny().train()
    with pytest.warns(UserWarning, match="p01/cam1/walk1"):
        assert len(embed(model, "masks")[0]) == 5
    assert model.training
    with pytest.raises(GoudaError, match="Sequence 2"):
        embed(model, [*list(footage(1, 1).values())[:2], np.zeros((9, 64, 44))])
