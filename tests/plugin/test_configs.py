import itertools

import pytest
import torch
import yaml

from opengait_gouda import GoudaError
from opengait_gouda.command_options import CommandOptions
from opengait_gouda.plugin.config_file import read_config
from opengait_gouda.plugin.network import bare_network, model_class
from opengait_gouda.plugin.run_config import RunConfig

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
def test_our_config_has_the_layers_of_opengaits_for_every_source(bench, request, model, source):
    stock = bench.opengait / f"configs/{model}/{THEIRS[model][DATASETS.index(source)]}.yaml"
    model_cfg = yaml.safe_load(stock.read_text())["model_cfg"]
    config = request.config.rootpath / f"configs/gouda/{model}.yaml"
    job = RunConfig(read_config(config, CommandOptions([f"source_dataset={source}"])), config)
    with torch.device("meta"):
        job.source_weights = bare_network(model_class(model_cfg["model"]), model_cfg, source).state_dict()
        ours = bare_network(job.model_class, job.model_cfg, job.source_dataset).state_dict()
    assert shapes(ours) == shapes(job.source_weights) and job.settings.recipe == "paper"


@pytest.mark.parametrize(
    ("target", "views", "subjects"),
    [
        ("CASIA-B", "folders", 74),
        ("OUMVLP", "folders", 5153),
        ("GREW", "silhouettes", 20000),
        ("GREW*", "silhouettes", 2000),
        ("Gait3D", "silhouettes", 3000),
    ],
)
def test_each_target_brings_its_views_and_partition(bench, request, monkeypatch, target, views, subjects):
    monkeypatch.chdir(bench.folder)
    config = request.config.rootpath / "configs/gouda/gaitset.yaml"
    job = RunConfig(
        read_config(config, CommandOptions([f"data_cfg.dataset_name={target}", "data_cfg.dataset_root=."])), config
    )
    assert (job.views.name, len(job.partition.train)) == (views, subjects)


def test_a_block_that_names_no_recipe_still_finds_the_run_that_release_0_2_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cfgs = {
        "data_cfg": {"dataset_name": "mine", "dataset_root": "data"},
        "model_cfg": {"model": "GaitSet"},
        "gouda": {"source_checkpoint": "source.pt"},
    }
    assert RunConfig(cfgs, tmp_path / "a.yaml").folder.path.name == "gouda-fast-source"
    (old := tmp_path / "output/mine/GaitSet/gouda-paper-source").mkdir(parents=True)
    (old / "run.json").write_text('{"format": 2, "recipe": "paper"}')
    (old / "best.pt").touch()
    job = RunConfig(cfgs, tmp_path / "a.yaml")
    assert (job.folder.path, job.settings.recipe) == (old, "paper")


def shapes(weights):
    return {name: value.shape for name, value in weights.items()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gouda:\n  lr: 1\n  lr: 2\n", "lr twice"),
        ("gouda: {}\ngouda: {}\n", "gouda twice"),
        ("gouda:\n\tlr: 1\n", "indent with spaces"),
        ('gouda:\n  output: "C:\\Users"\n', "Windows paths"),
        ("gouda: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("Gouda: {lr: 1}\n", 'Did you mean "gouda"'),
        ("trainer_cfg: {gouda: {}}\n", "indented"),
        ("", "not an OpenGait config"),
        ("#" * 2**21, "limit"),
    ],
    ids=range(9),
)
def test_configs_that_cannot_be_read_one_way(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(GoudaError, match=message):
        read_config(tmp_path / "a.yaml")


def test_overrides(tmp_path):
    (tmp_path / "a.yaml").write_text("gouda:\n")
    cfgs = read_config(
        tmp_path / "a.yaml",
        CommandOptions(["curriculum=[5, 100]", "gouda.output=a: b", "data_cfg.num_workers=0"], "/here"),
    )
    assert cfgs == {"gouda": {"curriculum": [5, 100], "output": "/here/a: b"}, "data_cfg": {"num_workers": 0}}
    with pytest.raises(GoudaError, match='Did you mean "data_cfg"'):
        read_config(tmp_path / "a.yaml", CommandOptions(["data.num_workers=0"]))
