"""Real interpreters and launchers, where the start-up hook does the activating."""

import copy
import os
import signal
import subprocess
import sys
import time

import numpy as np
import torch
from PIL import Image

from opengait_gouda import embed, load_model
from opengait_gouda.engine.run_folder import RunFolder
from tools.training.sources import NARROW

from ..cli.conftest import gouda, gouda_json, summary
from ..fixtures import QUICK, last_weights, same_weights, walks
from ..processes import free_port
from .conftest import random_checkpoint

ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def node(bench, launcher, *options):
    place = ["--master_addr", "127.0.0.1", "--nproc_per_node", "1", *map(str, options)]
    command = [
        sys.executable,
        "-m",
        launcher,
        *place,
        bench.opengait / "opengait/main.py",
        "--cfgs",
        bench.path,
    ]
    return subprocess.Popen(command, cwd=bench.folder, env=ENVIRONMENT)


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def workers(bench):
    """Processes that run main.py on this config, launchers aside."""
    listed = subprocess.run(["ps", "-eww", "-o", "pid,args"], capture_output=True, text=True, check=True).stdout
    return [int(line.split()[0]) for line in listed.splitlines() if str(bench.path) in line and " -u " in line]


def test_the_older_launcher(bench):
    bench.config(block={**QUICK, "curriculum": [30]})
    assert node(bench, "torch.distributed.launch", "--master_port", free_port()).wait(300) == 0
    assert bench.summary()["finished"]


def test_two_nodes_lose_a_rank_and_resume(bench):
    bench.config(block={**QUICK, "repeats": 1})
    bench.main(ranks=2)
    calm = last_weights(bench.run.rename(bench.folder / "calm"))

    def nodes():
        port = free_port()
        return [
            node(bench, "torch.distributed.run", "--nnodes", 2, "--node_rank", rank, "--master_port", port)
            for rank in (0, 1)
        ]

    both = nodes()
    wait_until(lambda: len(RunFolder(bench.run).iterations()) > 1)
    os.kill(workers(bench)[-1], signal.SIGKILL)
    assert all(launcher.wait(120) != 0 for launcher in both) and not workers(bench) and not bench.summary()["finished"]
    assert [launcher.wait(300) for launcher in nodes()] == [0, 0]
    assert same_weights(last_weights(bench.run), calm)


def test_ctrl_c_then_kill_leave_no_process(bench):
    bench.config("GaitSet", block={**QUICK, "repeats": 500, "checks_per_stage": 100})
    for number in (signal.SIGINT, signal.SIGKILL):
        reached = max(RunFolder(bench.run).iterations(), default=0)
        command = [sys.executable, "-m", "opengait_gouda", "run", bench.path, "--opengait", bench.opengait]
        with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: max(RunFolder(bench.run).iterations(), default=0) > reached)  # noqa: B023
            process.send_signal(number)
            said = process.communicate(timeout=60)[1]
        wait_until(lambda: not workers(bench))
        assert number == signal.SIGKILL or (
            process.returncode == 130 and "progress saved" in said and "Traceback" not in said
        )


def test_a_model_of_opengaits_from_raw_masks_to_a_moved_run(bench, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("a user's földer")
    monkeypatch.chdir(home)
    for name, value in {**ENVIRONMENT, "OPENGAIT_ROOT": str(bench.opengait)}.items():
        monkeypatch.setenv(name, value)
    for name, frames in walks(10, 18).items():
        if "nm-0" in name:
            person, kind, view = name.split("/")
            (folder := home / f"masks/person {person}/{kind} cam{int(view) // 50}").mkdir(parents=True, exist_ok=True)
            for at, frame in enumerate(frames):
                Image.fromarray(np.pad(frame, 9)).save(folder / f"{at}.png")

    source = random_checkpoint(home / "source.pt", {**NARROW["GaitGL"], "class_num": 99})
    model = ["--config", bench.config("GaitGL", None), "--checkpoint", source]
    gouda("init", *model, "--data", "masks", "--recipe", "paper", "--out", "mine.yaml")
    assert "class_num: 99" in (home / "mine.yaml").read_text()
    quick = [word for pair in {**QUICK, "min_confidence": 0.1}.items() for word in ("--set", "{}={}".format(*pair))]
    assert gouda("run", "mine.yaml", *quick).endswith("mine/report.html\n")

    run = (home / "runs/mine").rename(home / "moved")
    for original in ("source.pt", "mine.yaml", "mine.partition.json"):
        (home / original).unlink()
    gouda("keep", run, "--iter", RunFolder(run).kept()[-1])
    scores = gouda_json("evaluate", run, "--export", "both.npz")
    assert scores["protocol"] == "cross-camera" and scores["rank1"] == summary(run)["rank1"]
    assert scores["conditions"]["all"]["direct_by_metric"].keys() == {"cos", "euc"}
    on_two = gouda_json("evaluate", run, "--processes", 2, "--data", "masks", "--iter", 0)
    assert (on_two["scored_iteration"], on_two["rank1"]["direct"]) == (0, scores["rank1"]["direct"])

    loaded = copy.deepcopy(load_model(run))
    names, embeddings = embed(loaded, "masks/person 007")
    np.testing.assert_allclose(embeddings, np.load("both.npz")["adapted"][: len(names)], atol=1e-5)
    assert loaded(torch.zeros(2, 8, 64, 44)).shape[1:] == embeddings.shape[1:]
    matches = gouda_json("match", "--run", run, "--gallery", "masks", "--probe", "masks/person 007", "--out", "m.csv")
    assert {ranked[0]["subject"] for ranked in matches["matches"].values()} == {"person 007"}
