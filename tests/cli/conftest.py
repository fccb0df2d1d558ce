import json
import shutil
from functools import cache

import numpy as np
import pytest
from typer.testing import CliRunner

from opengait_gouda.cli.commands import app
from opengait_gouda.data.walkers.body import new_person
from opengait_gouda.data.walkers.scenes import TARGET_CAMERA, walk

from ..fixtures import write_tree

CAMERAS = {"cam1": 20, "cam2": 90, "cam3": 150}


def gouda(*arguments):
    runner = CliRunner()
    runner.mix_stderr = False  # The click that Python 3.9 gets would put progress into stdout.
    result = runner.invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def gouda_json(*arguments):
    return json.loads(gouda(*arguments, "--json"))


def summary(run="runs/mine"):
    with open(f"{run}/summary.json") as stream:
        return json.load(stream)


@cache
def footage(first, last):
    """{"p03/cam1/walk1": frames}: each person walks twice past each camera."""
    made = {}
    for number in range(first, last + 1):
        rng = np.random.default_rng([7, number])
        person = new_person(rng)
        for camera, view in CAMERAS.items():
            for take in (1, 2):
                frames = walk(person, np.arange(10) * 3.0, np.full(10, view), "nm", TARGET_CAMERA, rng)
                made[f"p{number:02d}/{camera}/walk{take}"] = frames
    return made


def without_opengait(patch, home):
    patch.setenv("OPENGAIT_ROOT", str(home / "no-checkout"))
    patch.chdir(home)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty working directory, on a machine with no OpenGait."""
    without_opengait(monkeypatch, tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def _adapted(tmp_path_factory):
    home = tmp_path_factory.mktemp("adapted")
    with pytest.MonkeyPatch.context() as patch:
        without_opengait(patch, home)
        write_tree(home / "masks", footage(1, 30))
        gouda("init", "--data", "masks", "--recipe", "instant", "--out", "mine.yaml")
        gouda("run", "mine.yaml")
        gouda("keep", "runs/mine", "--iter", 1)  # So few people may not convince validation.
        gouda("evaluate", "mine.yaml")
    return home, home.rename(home.with_name("adapted-and-moved"))


@pytest.fixture
def adapted(_adapted, home):
    """runs/mine adapted on p01 to p18 of masks, and scored on p19 to p30. Both have since been moved here."""
    made_in, moved_to = _adapted
    shutil.copytree(moved_to, home, dirs_exist_ok=True)
    written = home / "mine.yaml"
    written.write_text(written.read_text().replace(str(made_in), str(home)))
    return home / "runs/mine"


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing them takes longer than scoring."""
    for name in ("rank1_matrices", "embedding_maps", "progress", "views"):
        monkeypatch.setattr(f"opengait_gouda.evaluation.figures.{name}", lambda *arguments: [])
