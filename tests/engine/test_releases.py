"""Against the releases themselves, from the repository's history."""

import re
import subprocess
from importlib import import_module

import pytest
import torch
from typer.testing import CliRunner

from opengait_gouda import GoudaError, adapt, embed, load_model
from opengait_gouda.cli.commands import app
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.evaluation.report import write_report
from opengait_gouda.models.bundled import pretrained, weights_path
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.recipes import parse_block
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


def test_a_run_of_the_earlier_bundled_model_gives_the_same_embeddings(old, tmp_path):
    network = import_module(f"{old.__name__}.models.set_network").SetNetwork
    bundled = import_module(f"{old.__name__}.models.bundled")
    theirs, frames = bundled.pretrained(network), in_memory()["sequences"][0]
    assert bundled.weights_path(network).name == weights_path(SetNetwork).name  # Their configs name it.
    assert same_weights(theirs.state_dict(), pretrained(SetNetwork).state_dict())
    old.adapt(theirs, **in_memory(), output=tmp_path, **SETTINGS)
    with torch.no_grad():
        expected = theirs.eval()(torch.from_numpy(frames)[None] / 255)
    torch.testing.assert_close(embed(load_model(tmp_path), [frames])[1], expected, atol=1e-4, rtol=1e-4)


def test_an_unfinished_fast_run_keeps_its_files(old, tmp_path):
    interrupt(old, tmp_path, OLD_FAST)
    before = contents(tmp_path)
    with pytest.raises(GoudaError, match="cannot go on"):
        adapt(Tiny(), **in_memory(), output=tmp_path, **OLD_FAST)
    assert contents(tmp_path) == before and RunFolder(tmp_path).load_weights(0)


@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_every_setting_and_option_of_an_earlier_release_is_still_taken(old, recipe):
    block = import_module(f"{old.__name__}.config").GoudaBlock(source_checkpoint="a.pt", recipe=recipe)
    settings, _ = parse_block(block.model_dump(mode="json"))
    assert (settings.recipe, settings.lr, settings.curriculum) == (recipe, block.lr, block.curriculum)
    earlier = import_module(f"{old.__name__}.cli.commands").app
    for command in earlier.registered_commands:
        arguments = [command.callback.__name__, "--help"]
        theirs, ours = (
            set(re.findall(r"--[a-z]+", CliRunner().invoke(each, arguments).output)) for each in (earlier, app)
        )
        assert theirs and theirs <= ours
