"""Against the releases themselves, from the repository's history."""

import subprocess
from importlib import import_module

import pytest
import torch

from opengait_gouda import GoudaError, adapt
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.evaluation.report import write_report
from tools.releases import COMMITS, release

from ..fixtures import QUICK, Tiny, in_memory, last_weights, same_weights

pytestmark = pytest.mark.usefixtures("no_report")
SETTINGS = {**QUICK, "precision": "float32"}
OLD_FAST = {**SETTINGS, "recipe": "fast", "repeats": 0.02}


@pytest.fixture(params=COMMITS)
def old(request, tmp_path_factory, monkeypatch):
    try:
        package = release(request.param, tmp_path_factory.getbasetemp())
    except (subprocess.CalledProcessError, FileNotFoundError):
        pytest.skip(f"no git history with release {request.param}")
    monkeypatch.setattr(import_module(f"{package.__name__}.driver"), "write_report", lambda folder: None)
    return package


def interrupt(old, folder, settings):
    def log(line):
        if line.startswith("Stage 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        old.adapt(Tiny(), **in_memory(), output=folder, log=log, **settings)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_the_papers_recipe_ends_with_the_same_weights_from_the_start_and_from_an_old_folder(old, tmp_path):
    old.adapt(Tiny(), **in_memory(), output=tmp_path / "theirs", **SETTINGS)
    interrupt(old, tmp_path / "resumed", SETTINGS)
    for name in ("fresh", "resumed"):
        assert adapt(Tiny(), **in_memory(), output=tmp_path / name, **SETTINGS)["finished"]
        assert same_weights(last_weights(tmp_path / name), last_weights(tmp_path / "theirs"))
    assert not same_weights(last_weights(tmp_path / "theirs"), Tiny().state_dict())


@pytest.mark.parametrize("settings", [SETTINGS, OLD_FAST], ids=["paper", "fast"])
def test_a_finished_run_opens_unchanged(old, tmp_path, settings):
    theirs = old.adapt(Tiny(), **in_memory(), output=tmp_path, **settings)
    before, model, folder = contents(tmp_path), Tiny(), RunFolder(tmp_path)
    ours = adapt(model, **in_memory(), output=tmp_path, **settings)
    assert ours["checks"] == theirs["checks"] and contents(tmp_path) == before
    assert same_weights(model.state_dict(), torch.load(tmp_path / "best.pt")["model"])
    assert theirs["selected_iteration"] in folder.kept() and folder.adapted_on()
    assert "GOUDA" in write_report(folder).read_text()


def test_an_unfinished_fast_run_keeps_its_files(old, tmp_path):
    interrupt(old, tmp_path, OLD_FAST)
    before = contents(tmp_path)
    with pytest.raises(GoudaError, match="cannot go on"):
        adapt(Tiny(), **in_memory(), output=tmp_path, **OLD_FAST)
    assert contents(tmp_path) == before and RunFolder(tmp_path).load_weights(0)
