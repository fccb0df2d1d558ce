import json
import re
import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest
import torch
import yaml

from opengait_gouda.models.bundled import weights_path
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.plugin.checkout import import_opengait
from opengait_gouda.plugin.config_file import merged
from opengait_gouda.plugin.network import bare_network, model_class
from tools.training.sources import NARROW

from .. import processes
from ..fixtures import QUICK, write_tree

STOCK = {
    "GaitSet": "gaitset/gaitset.yaml",
    "GaitPart": "gaitpart/gaitpart.yaml",
    "GaitGL": "gaitgl/gaitgl.yaml",
    "GaitBase": "gaitbase/gaitbase_da_casiab.yaml",
    "DeepGaitV2": "deepgaitv2/DeepGaitV2_casiab.yaml",
    "compact": "gaitset/gaitset.yaml",
}


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    root = write_tree(tmp_path_factory.mktemp("target") / "data")
    names = [f"{number:03d}" for number in range(1, 11)]
    root.with_name("partition.json").write_text(json.dumps({"TRAIN_SET": names[:7], "TEST_SET": names[7:]}))
    return {"dataset_root": str(root), "dataset_partition": str(root.with_name("partition.json"))}


def opengaits_rank1(output):
    return {name: float(value) for name, value in re.findall(r"(NM|BG|CL)@R1: ([\d.]+)%", output)}


def without_plugin():
    """OpenGait as it is without us, except that it can start on a CPU."""
    from opengait_gouda.plugin import activate

    activate._ActivatingLoader.exec_module = _load_with_shims_alone


def _load_with_shims_alone(loader, module):
    from opengait_gouda.plugin import activate
    from opengait_gouda.plugin.compat.devices import bridge_devices

    import_module("modeling.base_model")
    activate._skip_unimportable(module)
    SourceFileLoader.exec_module(loader, module)
    bridge_devices()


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

    def config(self, model="compact", block=QUICK, **sections):
        """OpenGait's stock config with narrowed layers and our data, and then a block appended as text."""
        cfgs = yaml.safe_load((self.opengait / "configs" / STOCK[model]).read_text())
        cfgs = merged({**cfgs, "model_cfg": NARROW[model]}, {"data_cfg": self.target, "trainer_cfg": {"log_iter": 2}})
        text = yaml.safe_dump(merged(cfgs, sections))
        if block is not None:
            source = weights_path(SetNetwork)
            if model != "compact":
                source = random_checkpoint(self.folder / "source.pt", NARROW[model])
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

    def main(self, *arguments, ranks=1, before=None, fails=False, gpu=False, report=False):
        ended = processes.run(
            self.folder,
            processes.main_py,
            self.opengait,
            ["--cfgs", str(self.path), *arguments],
            before,
            gpu,
            report,
            ranks=ranks,
        )
        self.codes = ended.codes
        assert all((code != 0) == fails for code in ended.codes), ended.output
        return ended.output


@pytest.fixture
def bench(opengait, target, tmp_path):
    sys.dont_write_bytecode = True  # Not into the checkout.
    import_opengait(opengait)
    for name in ("configs", "datasets"):
        (tmp_path / name).symlink_to(opengait / name)
    return Bench(opengait, tmp_path, target)
