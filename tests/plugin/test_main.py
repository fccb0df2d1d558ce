"""Through OpenGait's own main.py."""

import os
import re
import signal
import subprocess
import sys
import time
import traceback

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from opengait_gouda import adapt
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.models.bundled import pretrained
from opengait_gouda.models.set_network import SetNetwork
from tools.training.sources import NARROW

from ..fixtures import INSTANT, QUICK, QUICK_FAST, last_weights, same_weights, walks, write_tree
from .conftest import opengaits_rank1, random_checkpoint, without_plugin

SHORT = {**QUICK, "curriculum": [20, 40], "embed_frames": 4}
BRIEF = {"curriculum": [100], "repeats": 0.4, "embed_frames": 3}
RECIPES = {"paper": SHORT, "fast": {**QUICK_FAST, **BRIEF}, "instant": {**INSTANT, "embed_frames": 3}}


def best_weights(folder):
    return torch.load(folder / "best.pt")["model"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_both_drivers_end_with_the_same_weights(bench, recipe, no_report):
    bench.config(block=RECIPES[recipe])
    output = bench.main(report=recipe == "instant")
    root = write_tree(bench.folder / "train", {name: frames for name, frames in walks().items() if name < "008"})
    adapt(pretrained(SetNetwork), root, "folders", output=bench.folder / "plain", **RECIPES[recipe])
    assert not same_weights(last_weights(bench.run), pretrained(SetNetwork).state_dict())
    assert same_weights(last_weights(bench.run), last_weights(bench.folder / "plain"))
    assert same_weights(best_weights(bench.run), best_weights(bench.folder / "plain"))

    curves = EventAccumulator(str(bench.run / "summary")).Reload().Tags()["scalars"]
    assert {"gouda/sc", "gouda/stage"} <= set(curves)
    if recipe == "instant":
        assert (bench.run / "report.html").exists()
    else:
        assert "learning_rate" in curves and re.search(r"Iteration 00002, Cost .*gouda_", output)


def with_little_memory():
    """Room for two or three of the bundled model's clips."""
    from opengait_gouda.engine import encoder, memory

    def in_pieces(*arguments):
        print("in pieces", flush=True)
        return memory.in_pieces(*arguments)

    memory.CPU_BUDGET, encoder.in_pieces = 2 * 2**20, in_pieces


@pytest.mark.parametrize("recipe", RECIPES)
def test_two_ranks_with_split_batches_agree_with_one_and_resume_exactly(bench, recipe, no_report):
    settings = {**RECIPES[recipe], "precision": "float32"}
    bench.config(block=settings)
    assert ("in pieces" in bench.main(ranks=2, before=with_little_memory)) == (recipe != "instant")
    calm, best = last_weights(bench.run), best_weights(bench.run)
    earlier = RunFolder(bench.run).iterations()[0]
    for lost in ("summary.json", *(f"checkpoints/state-{at:05d}.pt" for at in RunFolder(bench.run).iterations()[1:])):
        (bench.run / lost).unlink()  # As if the run had been killed just after that state.
    assert f"Resuming from iteration {earlier}." in bench.main(ranks=2, before=with_little_memory)
    assert same_weights(last_weights(bench.run), calm) and same_weights(best_weights(bench.run), best)

    root = write_tree(bench.folder / "train", {name: frames for name, frames in walks().items() if name < "008"})
    adapt(pretrained(SetNetwork), root, "folders", output=bench.folder / "alone", **settings)
    source, alone = pretrained(SetNetwork).state_dict(), last_weights(bench.folder / "alone")
    moved = sum((alone[name] - source[name]).float().square().sum() for name in source)
    apart = sum((alone[name] - calm[name]).float().square().sum() for name in source)
    assert apart < 0.01 * moved


def test_iter_goes_back_to_the_same_end_and_a_finished_run_is_left_alone(bench):
    bench.config(block=SHORT)
    bench.main()
    calm, earlier = last_weights(bench.run), RunFolder(bench.run).iterations()[-2]
    assert f"Resuming from iteration {earlier}." in bench.main("--iter", str(earlier))
    assert same_weights(last_weights(bench.run), calm) and bench.summary()["finished"]
    assert "is left as it is" in bench.main()


def test_gaitgl_keeps_its_sources_layers_and_scores_the_same_without_the_plugin(bench):
    deep = {"model": "GaitGL", "channels": [4, 4, 8, 8], "class_num": 31}
    source = random_checkpoint(bench.folder / "deep.pt", deep, "OUMVLP")
    stored = source.read_bytes()
    block = {**SHORT, "curriculum": [10], "source_checkpoint": str(source)}
    bench.config("GaitGL", block, model_cfg={**deep, "class_num": 74})
    assert "Running test" not in bench.main()
    before, after = torch.load(source)["model"], last_weights(bench.run)
    assert before.keys() == after.keys() and not same_weights(before, after) and source.read_bytes() == stored
    assert all(torch.equal(before[name], after[name]) for name in before if "running_" in name)

    through_us = opengaits_rank1(bench.main("--phase", "test", ranks=2))
    ours = {name: both["adapted"]["rank1"] for name, both in bench.summary()["conditions"].items() if name != "mean"}
    assert len(through_us) == 3 and ours == pytest.approx(through_us, abs=0.011)
    evaluator = {"restore_hint": str(bench.run / "best.pt"), "metric": "cos", "enable_float16": False}
    evaluator["sampler"] = {"batch_size": 1}
    bench.config("GaitGL", None, model_cfg=deep, evaluator_cfg=evaluator, data_cfg={"dataset_name": "OUMVLP"})
    assert opengaits_rank1(bench.main("--phase", "test", before=without_plugin)) == through_us


def spy_on_our_parts():
    from opengait_gouda.method.losses import GoudaLoss
    from opengait_gouda.method.sampler import GoudaSampler

    loss, batch = GoudaLoss.forward, GoudaSampler.batch

    def forward(self, embeddings):
        files = (frame.filename for frame in reversed(traceback.extract_stack()[:-1]))
        caller = next(file for file in files if not file.endswith("module.py"))
        assert type(self) is sys.modules["modeling.losses"].GoudaLoss
        print(f"margin {self.margin} on {len(embeddings)} embeddings from {caller}", flush=True)
        return loss(self, embeddings)

    def spied_batch(self, step):
        assert type(self) is sys.modules["data.sampler"].GoudaSampler
        print(f"sampled {self.batch_size}", flush=True)
        return batch(self, step)

    GoudaLoss.forward, GoudaSampler.batch = forward, spied_batch


def test_the_papers_run_uses_the_registered_parts_with_their_options_and_a_default_folder(bench):
    block = {**SHORT, "curriculum": [20], "output": None, "lr": None, "batch_triplets": None}
    sampler = {"type": "GoudaSampler", "batch_size": 3}
    bench.config(block=block, loss_cfg={"type": "GoudaLoss", "margin": 0.3}, trainer_cfg={"sampler": sampler})
    bench.path.write_bytes(bench.path.read_text().replace("\n", "\r\n").encode("utf-16"))  # As Notepad can save it.
    output = bench.main(before=spy_on_our_parts)
    assert re.search(r"margin 0.3 on 12 embeddings from .*loss_aggregator.py", output) and "sampled 3" in output
    state = max(bench.folder.glob("output/CASIA-B/GoudaSetNetwork/gouda-paper-set_network/checkpoints/state-*"))
    rates = torch.load(state)["optimizer"]["param_groups"][0]
    assert (rates["lr"], rates["weight_decay"]) == (1e-5, 5e-4)


def overflow_every_third_step():
    class Scaler(torch.amp.GradScaler):
        steps = 0

        def scale(self, loss):
            self.steps += 1
            return super().scale(loss * (torch.inf if self.steps % 3 == 0 else 1))

    torch.cuda.amp.GradScaler = lambda: Scaler("cpu")
    from opengait_gouda.plugin import blocks

    real = blocks.host_config
    blocks.host_config = lambda job, defaults, processes, float16: real(job, defaults, processes, True)


@pytest.mark.skipif(not hasattr(torch.amp, "GradScaler"), reason="this torch has no loss scaler for the CPU")
def test_fp16_overflow_steps_are_taken_again(bench):
    bench.config(block=SHORT)
    bench.main(before=overflow_every_third_step)
    state = torch.load(max(bench.run.glob("checkpoints/state-*")))
    assert state["scaler"]["scale"] < 65536 and bench.summary()["finished"]
    steps = bench.summary()["stages"][-1]["end"]
    assert len(state["losses"]["gouda"]) == state["optimizer"]["state"][0]["step"] == steps


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"block": {"repeat": 2}}, 'Did you mean "repeats"'),
        ({"model_cfg": NARROW["GaitPart"]}, "does not fit GaitPart"),
    ],
)
def test_a_mistake_gives_one_message_from_two_ranks(bench, change, message):
    bench.config(**change)
    output = bench.main(ranks=2, fails=True)
    assert output.count(message) == 1 and "Traceback" not in output


def fail_on_the_second_rank_while_the_first_hangs():
    """As under NCCL, where a rank that waits in a collective never hears that the other has gone."""
    from opengait_gouda.engine.run import Adaptation

    def stepped(self):
        if os.environ["RANK"] == "1":
            raise RuntimeError("CUDA out of memory")
        time.sleep(3600)

    Adaptation.stepped = stepped


def test_when_one_rank_fails_all_end_with_one_message(bench):
    bench.config(block=SHORT)
    output = bench.main(ranks=2, before=fail_on_the_second_rank_while_the_first_hangs, fails=True)
    assert output.count("RuntimeError: CUDA out of memory") == output.count("Traceback") == 1
    assert bench.codes == [1, 1]


def kill_the_second_rank_while_the_first_hangs():
    from opengait_gouda.engine.run import Adaptation
    from opengait_gouda.plugin.compat import shutdown

    def stepped(self):
        shutdown.SILENT_POLLS, shutdown.WAIT_SECONDS = 3, 1
        if os.environ["RANK"] == "1":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(3600)

    Adaptation.stepped = stepped


def test_a_rank_that_is_killed_outright_is_missed(bench):
    bench.config(block=SHORT)
    output = bench.main(ranks=2, before=kill_the_second_rank_while_the_first_hangs, fails=True)
    assert output.count("rank 1 has stopped answering") == 1 and bench.codes == [1, -signal.SIGKILL]


def test_without_a_block_training_is_opengaits_own(bench):
    sampler = {"batch_size": [2, 2], "frames_num_fixed": 3}
    trainer = {"total_iter": 2, "save_iter": 2, "with_test": False, "sync_BN": True, "sampler": sampler}
    bench.config("GaitSet", None, trainer_cfg=trainer, data_cfg={"num_workers": 0})
    weights = []
    for before in (None, without_plugin):
        bench.main(before=before)
        weights.append(torch.load(next(bench.folder.glob("output/**/GaitSet-00002.pt")))["model"])
    assert same_weights(*weights)


def hide_matplotlib():
    sys.modules["matplotlib.pyplot"] = None


def test_a_missing_package_is_named_for_the_model_that_needs_it(bench):
    bench.config("DeepGaitV2", None)
    assert 'DeepGaitV2 needs the package "matplotlib"' in bench.main(before=hide_matplotlib, fails=True)


@pytest.mark.parametrize(("tag", "code"), [("v1.1", "lib"), ("v2.0", "opengait")])
def test_older_releases_are_refused_with_the_reason(bench, tag, code):
    command = ["git", "-C", bench.opengait, "archive", "--prefix=opengait/", f"{tag}:{code}"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"the checkout has no tag {tag}")
    bench.config()
    (old := bench.folder / "old").mkdir()
    subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
    bench.opengait = old
    assert "too old" in bench.main(fails=True)
