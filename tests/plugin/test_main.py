"""Through OpenGait's own main.py."""

import re
import subprocess
import sys

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from opengait_gouda import adapt
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.models.bundled import pretrained
from opengait_gouda.models.set_network import SetNetwork
from tools.training.sources import NARROW

from ..fixtures import QUICK, QUICK_FAST, last_weights, same_weights, walks, write_tree
from .conftest import random_checkpoint

MODELS = ["GaitSet", "GaitPart", "GaitGL", "GaitBase", "DeepGaitV2"]
SHORT = {**QUICK, "curriculum": [20, 40], "embed_frames": 4}


def opengaits_rank1(output):
    return {name: float(value) for name, value in re.findall(r"(NM|BG|CL)@R1: ([\d.]+)%", output)}


def without_plugin():
    """OpenGait as it is without us, except that it can start on a CPU."""
    from opengait_gouda.plugin import activate

    activate._ActivatingLoader.exec_module = _bare_exec


def _bare_exec(loader, module):
    from importlib import import_module
    from importlib.machinery import SourceFileLoader

    from opengait_gouda.plugin import activate

    from opengait_gouda.plugin.compat.devices import bridge_devices

    import_module("modeling.base_model")
    activate._skip_unimportable(module)
    SourceFileLoader.exec_module(loader, module)
    bridge_devices()


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("model", MODELS)
def test_every_stock_model_adapts(bench, model, ranks):
    bench.config(
        model, SHORT if ranks == 1 else {**QUICK_FAST, "curriculum": [100], "repeats": 0.015, "embed_frames": 4}
    )
    source = (bench.folder / "source.pt").read_bytes()
    output = bench.main(ranks=ranks)
    before, after = torch.load(bench.folder / "source.pt")["model"], last_weights(bench.run)
    assert bench.summary()["finished"] and (bench.run / "report.html").exists() and "Running test" not in output
    assert before.keys() == after.keys() and not same_weights(before, after)
    assert all(torch.equal(before[name], after[name]) for name in before if "running_" in name)
    assert (bench.folder / "source.pt").read_bytes() == source


@pytest.mark.parametrize("model", ["GaitGL", "DeepGaitV2"])
def test_best_pt_scores_the_same_with_and_without_the_plugin(bench, model):
    bench.config(model, SHORT)
    bench.main()
    through_us = opengaits_rank1(bench.main("--phase", "test", ranks=2))
    ours = {name: both["adapted"]["rank1"] for name, both in bench.summary()["conditions"].items() if name != "mean"}
    assert len(through_us) == 3 and ours == pytest.approx(through_us, abs=0.011)
    evaluator = {
        "restore_hint": str(bench.run / "best.pt"),
        "metric": "cos",
        "enable_float16": False,
        "sampler": {"batch_size": 1},
    }
    bench.config(model, None, evaluator_cfg=evaluator)
    assert opengaits_rank1(bench.main("--phase", "test", before=without_plugin)) == through_us


@pytest.mark.parametrize("settings", [QUICK, QUICK_FAST], ids=["paper", "fast"])
def test_both_drivers_end_with_the_same_weights(bench, settings, no_report):
    bench.config(block=settings)
    output = bench.main()
    root = write_tree(bench.folder / "train", {name: frames for name, frames in walks().items() if name < "008"})
    adapt(pretrained(SetNetwork), root, "folders", output=bench.folder / "plain", **settings)
    assert same_weights(last_weights(bench.run), last_weights(bench.folder / "plain"))
    events = EventAccumulator(str(bench.run / "summary")).Reload()
    assert {"gouda/sc", "gouda/stage", "learning_rate"} <= set(events.Tags()["scalars"])
    assert re.search(r"Iteration 00002, Cost .*gouda_", output) and "Stage 1 of" in output


def spy_on_registries():
    from opengait_gouda.plugin import activate

    load = activate._ActivatingLoader.exec_module

    def loading(loader, module):
        load(loader, module)
        for registry, name in (("data.sampler", "GoudaSampler"), ("modeling.losses", "GoudaLoss")):
            base = getattr(sys.modules[registry], name)
            spy = type(
                name,
                (base,),
                {"__new__": lambda cls, *_, **__: print("built", cls.__name__, flush=True) or object.__new__(cls)},
            )
            setattr(sys.modules[registry], name, spy)

    activate._ActivatingLoader.exec_module = loading


def test_sampler_and_loss_come_from_the_registries_into_a_default_folder(bench):
    bench.config("GaitSet", {**SHORT, "output": None, "lr": None})
    output = bench.main(before=spy_on_registries)
    assert "built GoudaSampler" in output and "built GoudaLoss" in output
    (state,) = sorted(bench.folder.glob("output/CASIA-B/GaitSet/gouda-paper-source/checkpoints/*"))[-1:]
    assert {key: torch.load(state)["optimizer"]["param_groups"][0][key] for key in ("lr", "weight_decay")} == {
        "lr": 1e-5,
        "weight_decay": 5e-4,
    }


def test_gaitgl_gets_the_sources_layers_and_class_count(bench):
    deep = {"model": "GaitGL", "channels": [4, 4, 8, 8], "class_num": 31}
    source = random_checkpoint(bench.folder / "deep.pt", deep, "OUMVLP")
    bench.config("GaitGL", {**SHORT, "source_checkpoint": str(source)}, model_cfg={**deep, "class_num": 74})
    bench.main()
    assert last_weights(bench.run).keys() == torch.load(source)["model"].keys()
    assert "Rank-1 gain" in bench.main("--phase", "test")


def test_iter_rewinds_to_the_same_end_and_a_finished_run_keeps_its_scores(bench):
    bench.config()
    bench.main()
    calm, earlier = last_weights(bench.run), RunFolder(bench.run).iterations()[0]
    assert f"Resuming from iteration {earlier}." in bench.main("--iter", str(earlier))
    assert same_weights(last_weights(bench.run), calm) and bench.summary()["finished"]
    assert "Those kept" in bench.main("--iter", "999", fails=True)
    bench.main("--phase", "test")
    bench.main()
    assert "rank1" in bench.summary()


def overflow_every_third_step():
    class Scaler(torch.amp.GradScaler):
        steps = 0

        def scale(self, loss):
            self.steps += 1
            return super().scale(loss * (torch.inf if self.steps % 3 == 0 else 1))

    torch.cuda.amp.GradScaler = lambda: Scaler("cpu")
    from opengait_gouda.plugin.job import Job

    real = Job.opengait_cfgs
    Job.opengait_cfgs = lambda job, defaults, processes, float16: real(job, defaults, processes, True)


@pytest.mark.skipif(not hasattr(torch.amp, "GradScaler"), reason="this torch has no loss scaler for the CPU")
def test_fp16_overflow_steps_are_taken_again(bench):
    bench.config()
    bench.main(before=overflow_every_third_step)
    state = torch.load(max(bench.run.glob("checkpoints/*")))
    assert state["scaler"]["scale"] < 65536 and bench.summary()["finished"]
    assert (
        len(state["losses"]["gouda"]) == state["optimizer"]["state"][0]["step"] == bench.summary()["stages"][-1]["end"]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"block": {"repeat": 2}}, 'Did you mean "repeats"'),
        ({"model_cfg": {"model": "SwinGait"}}, "its own get_optimizer"),
        ({"model_cfg": {"model": "ScoNet"}}, "logits"),
        ({"model_cfg": NARROW["GaitPart"]}, "does not fit GaitPart"),
        ({"data_cfg": [{"dataset_name": "a"}]}, "list of data sets"),
        ({"block": {**QUICK, "cross_view": 170}}, "one view only"),
        ({"block": None, "Gouda": {"lr": 1}}, 'Did you mean "gouda"'),
        ({"block": None, "trainer_cfg": {"gouda": {}}}, "indented"),
    ],
)
def test_a_mistake_gives_one_message_from_two_ranks(bench, change, message):
    bench.config(**change)
    output = bench.main(ranks=2, fails=True)
    assert output.count(message) == 1 and "Traceback" not in output


def test_a_config_from_notepad(bench):
    bench.config(block=SHORT)
    bench.path.write_bytes(bench.path.read_text().replace("0.001", "1e-3").replace("\n", "\r\n").encode("utf-16"))
    bench.main()
    assert RunFolder(bench.run).read_json("run.json")["lr"] == 1e-3


def test_without_a_block_training_is_opengaits_own(bench):
    trainer = {
        "total_iter": 2,
        "save_iter": 2,
        "with_test": False,
        "sync_BN": True,
        "sampler": {"batch_size": [2, 2], "frames_num_fixed": 3},
    }
    weights = []
    for before in (None, without_plugin):
        bench.config("GaitSet", None, trainer_cfg=trainer, data_cfg={"num_workers": 0})
        bench.main(before=before)
        weights.append(
            torch.load(bench.folder / "output/CASIA-B/GaitSet/GaitSet/checkpoints/GaitSet-00002.pt")["model"]
        )
    assert same_weights(*weights)


def test_our_configs_fail_without_the_plugin(bench, request):
    cfgs = yaml.safe_load((request.config.rootpath / "configs/gouda/gaitset.yaml").read_text())
    bench.path.write_text(yaml.safe_dump({**cfgs, "data_cfg": {**cfgs["data_cfg"], **bench.target}}))
    assert "GoudaSampler" in bench.main(before=without_plugin, fails=True)


def hide_matplotlib():
    sys.modules["matplotlib.pyplot"] = None


def test_a_missing_package_is_named_for_the_model_that_needs_it(bench):
    bench.config("DeepGaitV2", None)
    assert 'DeepGaitV2 needs the package "matplotlib"' in bench.main(before=hide_matplotlib, fails=True)


@pytest.mark.parametrize(("tag", "code"), [("v1.1", "lib"), ("v2.0", "opengait")])
def test_older_releases_are_refused_with_the_reason(bench, tag, code):
    archive = subprocess.run(
        ["git", "-C", bench.opengait, "archive", "--prefix=opengait/", f"{tag}:{code}"],
        capture_output=True,
        check=False,
    )
    if archive.returncode:
        pytest.skip(f"the checkout has no tag {tag}")
    bench.config()
    (old := bench.folder / "old").mkdir()
    subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
    bench.opengait = old
    assert "too old" in bench.main(fails=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("settings", [QUICK, QUICK_FAST], ids=["paper", "fast"])
@pytest.mark.parametrize("model", MODELS)
def test_on_the_gpus(bench, model, settings):
    bench.config(model, settings)
    ranks = min(2, torch.cuda.device_count())
    bench.main(ranks=ranks, gpu=True)
    theirs = opengaits_rank1(bench.main("--phase", "test", ranks=ranks, gpu=True))
    assert bench.summary()["conditions"]["NM"]["adapted"]["rank1"] == pytest.approx(theirs["NM"], abs=0.011)
