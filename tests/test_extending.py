"""The manual's own text, installed as another package."""

import json
import os
import re
import subprocess
import sys

import yaml

from opengait_gouda.models.bundled import weights_path
from opengait_gouda.models.set_network import SetNetwork

from .fixtures import write_tree


def test_the_manuals_recipe_and_score_work_from_yaml(request, tmp_path):
    page = (request.config.rootpath / "docs/extending.md").read_text()
    recipe, score = re.findall(r"```python\n(.*?)```", page, re.S)
    assert len(recipe.splitlines()) < 40
    (tmp_path / "my_recipes.py").write_text(recipe + score)
    points = "".join(re.findall(r"```toml\n(.*?)```", page, re.S)).replace("project.entry-points.", "").replace('"', "")
    (tmp_path / "my_recipes-1.dist-info").mkdir()
    (tmp_path / "my_recipes-1.dist-info/entry_points.txt").write_text(points)

    (tmp_path / "partition.json").write_text(json.dumps({"TRAIN_SET": ["001", "002", "003", "004"]}))
    data = {"dataset_name": "CASIA-B", "dataset_root": "data", "dataset_partition": "partition.json"}
    block = {"recipe": "pull", "steps": 3, "select_by": "spread", "output": str(tmp_path / "run")}
    block["source_checkpoint"] = str(weights_path(SetNetwork))
    config = {"data_cfg": data, "model_cfg": {"model": "GoudaSetNetwork"}, "gouda": block}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(config))
    write_tree(tmp_path / "data")

    command = [sys.executable, "-m", "opengait_gouda", "run", "mine.yaml"]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path)}, check=True)
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["recipe"], summary["iterations"]) == ("pull", 6)
    assert len({check["spread"] for check in summary["checks"]}) == 3
    assert summary["selected_iteration"] == max(summary["checks"], key=lambda check: check["spread"])["iteration"]
