"""What `gouda check` finds."""

import numpy as np
import pytest
import yaml
from PIL import Image

from opengait_gouda import GoudaError
from opengait_gouda.command_options import CommandOptions
from opengait_gouda.models.bundled import weights_path
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.plugin.check import check_config
from opengait_gouda.plugin.host_config import whole_block
from opengait_gouda.plugin.plan import describe

from ..fixtures import walks, write_tree


def test_the_bundled_model_needs_no_opengait_and_bad_tracks_are_named_and_shown(tmp_path, target):
    frozen = np.repeat(walks()["001/nm-01/000"][:1], 30, axis=0)
    root = write_tree(tmp_path / "data", {**walks(), "001/nm-01/000": frozen})
    cfgs = {
        "data_cfg": {**target, "dataset_name": "CASIA-B", "dataset_root": str(root)},
        "model_cfg": {"model": "GoudaSetNetwork"},
        "gouda": {"source_checkpoint": str(weights_path(SetNetwork)), "output": str(tmp_path / "run"), "holdout": 25},
    }
    (config := tmp_path / "mine.yaml").write_text(yaml.safe_dump(cfgs))
    plan = check_config(config, CommandOptions(), tmp_path / "no OpenGait")
    assert plan["faults"] == [] and not (tmp_path / "run").exists()
    assert list(plan["left_out"]) == ["001/nm-01/000"] and "- 001/nm-01/000: frozen" in describe(plan)
    assert Image.open(plan["contact_sheet"]).height > 25 * 64
    assert set(plan["recipe_seconds"]) == {"instant", "fast", "paper"} and "instant" in describe(plan)
    for need in (plan["memory"]["run"], plan["memory"]["evaluate"]):
        assert need["host_gb"] > need["device_gb"] > 0


def test_all_faults_are_named_at_once(bench):
    bench.config("GaitGL", {"repeat": 1, "views": "folder"}, model_cfg={"channels": [4, 4, 4]})
    faults = "\n".join(check_config(bench.path, CommandOptions(), bench.opengait)["faults"])
    assert 'Did you mean "repeats"' in faults and 'Did you mean "folders"' in faults and "does not fit GaitGL" in faults


def test_a_setting_given_twice_must_agree():
    written = {"gouda": {"margin": 0.3}, "loss_cfg": [{"type": "GoudaLoss", "margin": 0.3, "ssl_weight": 2}]}
    assert whole_block(written) == {"margin": 0.3, "ssl_weight": 2}
    with pytest.raises(GoudaError, match=r"GoudaLoss's margin is 0\.3"):
        whole_block({**written, "gouda": {"margin": 0.1}})
