import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import yaml

from opengait_gouda.plugin.checkout import import_opengait
from opengait_gouda.plugin.config_file import merged
from opengait_gouda.plugin.network import bare_network, model_class
from tools.training.sources import NARROW, checkpoint

from .. import processes
from ..fixtures import QUICK, write_tree

STOCK = {
    "GaitSet": "gaitset/gaitset.yaml",
    "GaitPart": "gaitpart/gaitpart.yaml",
    "GaitGL": "gaitgl/gaitgl.yaml",
    "GaitBase": "gaitbase/gaitbase_da_casiab.yaml",
    "DeepGaitV2": "deepgaitv2/DeepGaitV2_casiab.yaml",
    "bundled": "gaitset/gaitset.yaml",
}


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    root = write_tree(tmp_path_factory.mktemp("target") / "data")
    names = [f"{number:03d}" for number in range(1, 11)]
    root.with_name("partition.json").write_text(json.dumps({"TRAIN_SET": names[:7], "TEST_SET": names[7:]}))
    return {"dataset_root": str(root), "dataset_partition": str(root.with_name("partition.json"))}


def random_checkpoint(path, model_cfg, dataset="CASIA-B"):
    """As OpenGait saves one, with an SGD optimizer's state that Adam could not take."""
    torch.manual_seed(0)
    model = bare_network(model_class(model_cfg["model"]), model_cfg, dataset)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1])
    torch.save(
        {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "scheduler": scheduler.state_dict(),
        },
        path,
    )
    return path


@dataclass
class Bench:
    """A working directory for main.py, so that nothing is written into the checkout."""

    opengait: Path
    folder: Path
    target: dict

    def config(self, model="bundled", block=QUICK, **sections):
        """OpenGait's stock config with narrowed layers and our data, and then a block appended as text."""
        cfgs = yaml.safe_load((self.opengait / "configs" / STOCK[model]).read_text())
        cfgs = merged({**cfgs, "model_cfg": NARROW[model]}, {"data_cfg": self.target, "trainer_cfg": {"log_iter": 2}})
        text = yaml.safe_dump(merged(cfgs, sections))
        if block is not None:
            source = (
                checkpoint(model) if model == "bundled" else random_checkpoint(self.folder / "source.pt", NARROW[model])
            )
            text += yaml.safe_dump({"gouda": {"source_checkpoint": str(source), "output": str(self.run), **block}})
        self.path.write_text(text)
        return self.path

    @property
    def path(self):
        return self.folder / "config.yaml"

    @property
    def run(self):
        return self.folder / "run"

    def summary(self):
        return json.loads((self.run / "summary.json").read_text())

    def main(self, *arguments, ranks=1, before=None, fails=False, gpu=False):
        ended = processes.run(
            self.folder,
            processes.main_py,
            self.opengait,
            ["--cfgs", str(self.path), *arguments],
            before,
            gpu,
            ranks=ranks,
        )
        assert all((code != 0) == fails for code in ended.codes), ended.output
        return ended.output


@pytest.fixture
def bench(opengait, target, tmp_path):
    import_opengait(opengait)
    for name in ("configs", "datasets"):
        (tmp_path / name).symlink_to(opengait / name)
    return Bench(opengait, tmp_path, target)
