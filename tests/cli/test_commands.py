import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from opengait_gouda import demo
from opengait_gouda.recipes import DEFAULT

from ..fixtures import write_tree
from .conftest import footage, gouda, gouda_json, summary

MANUAL = Path(__file__).parents[2] / "docs/matching.md"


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


def test_the_demo_really_gains(home, monkeypatch, no_figures):
    monkeypatch.setattr(demo, "PEOPLE", 50)
    result = gouda_json("demo")
    assert result["recipe"] == DEFAULT and result["rank1"]["adapted"] > result["rank1"]["direct"] + 5
    assert "Adaptation helped" in Path(result["report"]).read_text()


def test_the_demo_on_a_folder(home, no_figures):
    shown = gouda("demo", "--data", write_tree(home / "CASIA-B"), "--recipe", "instant", "--out", "run")
    assert "Protocol casia-b: 4 people" in shown and "SC" in shown
    assert summary("run")["target"]["subjects"] == 6


def test_views_writes_a_table_and_keeps_an_existing_one(tmp_path):
    arguments = ["views", write_tree(tmp_path / "data"), "--from", "folders", "--out", tmp_path / "views.csv"]
    assert "200 sequences" in gouda(*arguments)
    assert (tmp_path / "views.csv").read_text().startswith("sequence,view,confidence\n001/bg-01/000,0,1\n")
    with pytest.raises(ValueError, match="exists"):
        gouda(*arguments)


def test_the_manuals_path_from_masks_to_a_match_runs_as_printed(home):
    def save(folder, frames):
        (home / folder).mkdir(parents=True)
        for at, frame in enumerate(frames):
            Image.fromarray(np.pad(frame, 9)).save(home / folder / f"{at}.png")

    for at, (name, frames) in enumerate(footage(1, 18).items()):
        save(f"tracks/{name.split('/')[1]}/track{at}", frames)
    for name, frames in footage(19, 24).items():
        save(f"people/{name}" if name.endswith("walk1") else f"today/{name.replace('/', '-')}", frames)

    path = MANUAL.read_text().partition("## From masks to a match")[2].partition("\n## ")[0]
    commands = re.findall(r"^gouda (.*)", path, re.M)
    shown = [gouda(*shlex.split(command, comments=True)) for command in commands]
    assert [command.split()[0] for command in commands] == ["init", "check", "run", "evaluate", "match"]
    assert "camera/track" in shown[0] and "Protocol cross-camera: 6 people" in shown[3]
    answers = re.findall(r"^(p\d\d)-\S+: (\S+)", shown[4], re.M)
    assert len(answers) == 18 and sum(probe == answer for probe, answer in answers) > 9

    (python,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)
    exec(python, variables := {})
    assert len(variables["names"]) == len(variables["embeddings"]) == 18
