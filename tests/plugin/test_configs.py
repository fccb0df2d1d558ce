import itertools
import json

import pytest
import torch
import yaml

from opengait_gouda import GoudaError
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.engine.setup import make_optimizer
from opengait_gouda.method.losses import gouda_losses
from opengait_gouda.plugin.checkpoints import load_strictly
from opengait_gouda.plugin.config_file import read_config
from opengait_gouda.plugin.job import Job
from opengait_gouda.plugin.network import bare_network, encoder_for, model_class
from opengait_gouda.request import Request

DATASETS = ("CASIA-B", "OUMVLP", "GREW", "Gait3D")
# OpenGait's own config for each source, in that order. It has none of the first three models for Gait3D's silhouettes.
THEIRS = {
    "gaitset": ("gaitset", "gaitset_OUMVLP", "gaitset_GREW", "gaitset"),
    "gaitpart": ("gaitpart", "gaitpart_OUMVLP", "gaitpart_GREW", "gaitpart"),
    "gaitgl": ("gaitgl", "gaitgl_OUMVLP", "gaitgl_GREW", "gaitgl"),
    "gaitbase": ("gaitbase_da_casiab", "gaitbase_oumvlp", "gaitbase_da_grew", "gaitbase_da_gait3d"),
    "deepgaitv2": ("DeepGaitV2_casiab", "DeepGaitV2_oumvlp", "DeepGaitV2_grew", "DeepGaitV2_gait3d"),
}


@pytest.mark.parametrize(("model", "source"), list(itertools.product(THEIRS, DATASETS)))
def test_every_pair_of_table_1_builds_and_takes_a_step(bench, request, monkeypatch, model, source):
    monkeypatch.chdir(bench.folder)
    stock = yaml.safe_load(
        (bench.opengait / f"configs/{model}/{THEIRS[model][DATASETS.index(source)]}.yaml").read_text()
    )
    Job({**stock, "gouda": {}}, bench.path).cutting  # noqa: B018
    few_classes = json.loads(
        json.dumps(stock["model_cfg"]), object_hook=lambda d: {**d, "class_num": 3} if "class_num" in d else d
    )
    weights = bare_network(model_class(few_classes["model"]), few_classes, source).state_dict()
    config, network = request.config.rootpath / f"configs/gouda/{model}.yaml", None
    for target in set(DATASETS) - {source}:
        job = Job(
            read_config(config, Request([f"data_cfg.dataset_name={target}", f"source_dataset={source}"])),
            config,
        )
        job.source_weights, job.root = weights, bench.folder
        assert job.views.name == ("folders" if target in DATASETS[:2] else "silhouettes")
        assert len(job.partition.train) == {"CASIA-B": 74, "OUMVLP": 5153, "GREW": 20000, "Gait3D": 3000}[target]
        network = bare_network(job.network(), job.model_cfg, job.source_dataset)
        load_strictly(network, weights, config)
        encoder, optimizer = (
            encoder_for(network, network.forward, ProcessGroup(), "auto"),
            make_optimizer(network, job.block),
        )
        encoder.train(freeze_batch_norm=True)
        sum(gouda_losses(encoder(torch.rand(4, 1, 64, 44)), 2).values()).backward()
        optimizer.step()
        first = next(iter(weights))
        assert not torch.equal(network.state_dict()[first], weights[first])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gouda:\n  lr: 1\n  lr: 2\n", "lr twice"),
        ("gouda: {}\ngouda: {}\n", "gouda twice"),
        ("gouda:\n\tlr: 1\n", "indent with spaces"),
        ('gouda:\n  output: "C:\\Users"\n', "Windows paths"),
        ("gouda: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "not an OpenGait config"),
        ("#" * 2**21, "limit"),
    ],
    ids=range(7),
)
def test_configs_that_cannot_be_read_one_way(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(GoudaError, match=message):
        read_config(tmp_path / "a.yaml")


def test_overrides(tmp_path):
    (tmp_path / "a.yaml").write_text("gouda:\n")
    cfgs = read_config(
        tmp_path / "a.yaml",
        Request(["curriculum=[5, 100]", "gouda.output=a: b", "data_cfg.num_workers=0"], "/here"),
    )
    assert cfgs == {"gouda": {"curriculum": [5, 100], "output": "/here/a: b"}, "data_cfg": {"num_workers": 0}}
    with pytest.raises(GoudaError, match='Did you mean "data_cfg"'):
        read_config(tmp_path / "a.yaml", Request(["data.num_workers=0"]))
