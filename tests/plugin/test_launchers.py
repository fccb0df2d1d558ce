"""Real interpreters and launchers, where the start-up hook does the activating."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
from PIL import Image

from opengait_gouda.engine.run_folder import RunFolder
from tools.training.sources import NARROW

from ..fixtures import QUICK, last_weights, same_weights, walks
from ..processes import free_port
from .conftest import random_checkpoint

ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def python(*arguments, cwd, check=True):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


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


def test_other_programs_are_untouched(tmp_path):
    (tmp_path / "modeling/models").mkdir(parents=True)
    (tmp_path / "modeling/base_model.py").touch()
    (tmp_path / "modeling/models/__init__.py").touch()
    script = "import sys, modeling.models; print([m for m in sys.modules if m.startswith(('torch', 'opengait_gouda'))])"
    assert python("-c", script, cwd=tmp_path).stdout == "[]\n"


def test_leaving_the_group_waits_for_a_slow_thread_of_gloos(tmp_path):
    script = """
import faulthandler, os, sys, torch, torch.distributed as dist
from opengait_gouda.plugin.endings import leave_group

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
sys.setswitchinterval(100)
faulthandler.dump_traceback_later(120, exit=True)
for _ in range(5):
    before = set(os.listdir("/proc/self/task"))
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    for thread in set(os.listdir("/proc/self/task")) - before:
        os.sched_setscheduler(int(thread), os.SCHED_IDLE, os.sched_param(0))
    dist.all_gather([torch.zeros(3)], torch.ones(3))
    leave_group()
print(dist.is_initialized())
"""
    assert python("-c", script, cwd=tmp_path).stdout.split()[-1] == "False"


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
    bench.config(block={**QUICK, "repeats": 500, "checks_per_stage": 100})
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


def test_from_raw_masks_to_a_report(bench, tmp_path_factory):
    home = tmp_path_factory.mktemp("a user's földer")
    for name, frames in walks(10, 18).items():
        if "nm-0" in name:
            person, kind, view = name.split("/")
            (folder := home / f"masks/person {person}/{kind} cam{int(view) // 50}").mkdir(parents=True, exist_ok=True)
            for at, frame in enumerate(frames):
                Image.fromarray(np.pad(frame, 9)).save(folder / f"{at}.png")

    def gouda(*arguments, check=True):
        extra = ["--opengait", bench.opengait] if arguments[0] in ("check", "run", "evaluate") else []
        return python("-m", "opengait_gouda", *arguments, *extra, cwd=home, check=check)

    source = random_checkpoint(home / "source.pt", {**NARROW["GaitGL"], "class_num": 99})
    gouda(
        "init",
        "--config",
        bench.config("GaitGL", None),
        "--checkpoint",
        source,
        "--data",
        "masks",
        "--out",
        "mine.yaml",
    )
    assert "class_num: 99" in (home / "mine.yaml").read_text()
    quick = ["--set", "clip_frames=3", "--set", "min_confidence=0.1"]
    plan = json.loads(gouda("check", "mine.yaml", "--json", *quick).stdout)
    assert plan["faults"] == [] and plan["seconds"] >= 0 and not (home / "runs").exists()
    assert gouda("run", "mine.yaml", *quick).stdout.split()[-1].endswith("mine/report.html")
    scores = json.loads(gouda("evaluate", "mine.yaml", "--json", "--export", "e.npz", *quick).stdout)
    summary = json.loads((home / "runs/mine/summary.json").read_text())
    assert (
        scores["protocol"] == "cross-view"
        and scores["rank1"] == summary["rank1"]
        and summary["iterations"] == plan["iterations"]
    )
    assert np.load(home / "e.npz")["adapted"].shape[0] == len(np.load(home / "e.npz")["sequence"]) == 36

    next((home / "masks/person 002").rglob("3.png")).write_bytes(b"")
    broken = gouda("check", "mine.yaml", "--set", "repeat=1", "--set", "model_cfg.channels=[4,4,4]", check=False)
    assert (
        broken.returncode == 1
        and len(re.findall("^FAULT", broken.stdout, re.M)) == 3
        and "Traceback" not in broken.stderr
    )


def test_the_papers_tables_run_a_row_that_reads_labels_and_resume(bench, request):
    (checkpoints := bench.folder / "checkpoints").mkdir()
    channels = [4, 4, 8, 8]
    random_checkpoint(
        checkpoints / "gaitgl-OUMVLP.pt", {"model": "GaitGL", "channels": channels, "class_num": 5}, "OUMVLP"
    )
    settings = {
        **QUICK,
        "embed_frames": 4,
        "model_cfg_by_source.OUMVLP.channels": channels,
        "data_cfg.dataset_partition": bench.target["dataset_partition"],
    }
    command = [
        "-m",
        "tools.paper_tables",
        checkpoints,
        "--data",
        f"CASIA-B={bench.target['dataset_root']}",
        "--out",
        bench.run,
    ]
    command += [
        "--only",
        "Supervised",
        *(word for pair in settings.items() for word in ("--set", "{}={}".format(*pair))),
    ]
    first, again = (python(*command, cwd=request.config.rootpath) for _ in range(2))
    assert "(reads labels)" in first.stdout and "98.3 / 94.7 / 86.7" in first.stdout
    assert "950 pairs" in first.stderr  # Every true pair of five subjects with 20 sequences each.
    assert again.stdout == first.stdout and not again.stderr
