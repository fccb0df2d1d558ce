import json
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from opengait_gouda import demo
from opengait_gouda.cli.commands import app
from opengait_gouda.config import GoudaBlock, parse

from ..fixtures import dump, walks, write_tree


def gouda(*arguments):
    runner = CliRunner()
    runner.mix_stderr = False  # The click that Python 3.9 gets would put progress into stdout.
    result = runner.invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.stdout


def test_help_does_not_import_torch():
    script = "import sys, opengait_gouda.cli.commands; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_mistake_is_one_line(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "opengait_gouda", "views", tmp_path, "--out", tmp_path / "v.csv"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "no sequences" in done.stderr


def test_the_demo_really_gains(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "PEOPLE", 70)
    summary = json.loads(gouda("demo", "--recipe", "fast", "--out", tmp_path, "--json"))
    assert summary["rank1"]["adapted"] > summary["rank1"]["direct"] + 5
    assert "Adaptation helped" in (tmp_path / "report.html").read_text()


def test_the_demo_on_a_folder(tmp_path):
    shown = gouda("demo", "--data", write_tree(tmp_path / "CASIA-B"), "--recipe", "fast", "--out", tmp_path / "run")
    assert "Protocol casia-b" in shown and "SC" in shown
    assert json.loads((tmp_path / "run/summary.json").read_text())["target"]["subjects"] == 6


def test_views_writes_a_table_and_keeps_an_existing_one(tmp_path):
    arguments = ["views", write_tree(tmp_path / "data"), "--from", "folders", "--out", tmp_path / "views.csv"]
    assert "200 sequences" in gouda(*arguments)
    assert (tmp_path / "views.csv").read_text().startswith("sequence,view,confidence\n001/bg-01/000,0,1\n")
    with pytest.raises(ValueError, match="exists"):
        gouda(*arguments)


def test_init_on_flat_tracks_shows_every_default(tmp_path):
    for at, frames in enumerate(list(walks().values())[:5]):
        dump(tmp_path / f"tracks: #1/{at}.pkl", frames)
    assert "none is scored" in gouda("init", "--data", tmp_path / "tracks: #1", "--out", tmp_path / "a.yaml")
    text = (tmp_path / "a.yaml").read_text()
    as_written, uncommented = (
        parse(GoudaBlock, yaml.safe_load(t)["gouda"]) for t in (text, text.replace("\n  # ", "\n  "))
    )
    assert as_written == uncommented and (as_written.recipe, as_written.views) == ("fast", "silhouettes")
    assert json.loads((tmp_path / "a.partition.json").read_text()) == {"TRAIN_SET": list("01234"), "TEST_SET": []}
