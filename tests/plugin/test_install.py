"""With the start-up hook, with a fork's own call of install(), and with neither."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from opengait_gouda.plugin import hook

from ..fixtures import INSTANT
from .conftest import without_plugin


def python(script, cwd):
    return subprocess.run([sys.executable, "-B", "-c", script], cwd=cwd, capture_output=True, text=True, timeout=200)


def fenced(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def lookalike(tmp_path):
    """Another project with a package of the same name."""
    (tmp_path / "modeling/models").mkdir(parents=True)
    for name in ("__init__.py", "base_model.py", "models/__init__.py"):
        (tmp_path / "modeling" / name).touch()
    return tmp_path


def test_other_programs_are_untouched(lookalike):
    listed = "print([name for name in sys.modules if name.startswith(('torch', 'opengait_gouda'))])"
    assert python(f"import sys, modeling.models; {listed}", lookalike).stdout == "[]\n"
    installed = "import sys, opengait_gouda; opengait_gouda.install(); import modeling.models as models"
    traces = "print('torch' in sys.modules, hasattr(models, 'GoudaSetNetwork'))"
    assert python(f"{installed}; {traces}", lookalike).stdout == "False False\n"


def test_the_hook_only_calls_install(lookalike):
    for name in hook.LANDMARKS:
        (lookalike / name).parent.mkdir(exist_ok=True)
        (lookalike / name).touch()
    script = "import opengait_gouda; opengait_gouda.install = lambda: print('called'); import modeling.models"
    assert python(script, lookalike).stdout == "called\n"


def test_a_late_call_is_refused(lookalike):
    assert "too late" in python("import modeling.models, opengait_gouda; opengait_gouda.install()", lookalike).stderr


def hook_off():
    sys.meta_path[:] = [finder for finder in sys.meta_path if "gouda" not in getattr(finder, "__module__", "")]


def test_a_fork_with_the_manuals_lines_adapts_without_the_hook(bench, request):
    fork = bench.folder / "fork"
    shutil.copytree(bench.opengait / "opengait", fork / "opengait")
    (fork / "configs").symlink_to(bench.opengait / "configs")
    bench.config(block=INSTANT)
    bench.opengait = fork
    assert "Traceback" in bench.main(before=hook_off, fails=True)

    (diff,) = fenced(request.config.rootpath / "docs/opengait.md", "diff")
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] in kept) for kept in (" -", " +"))
    main = fork / "opengait/main.py"
    assert main.read_text().count(before) == 1
    main.write_text(main.read_text().replace(before, after))
    bench.main(before=hook_off)
    assert bench.summary()["finished"]


def test_the_readmes_block_adapts_with_the_plugin_and_stops_opengait_without_it(bench, request):
    block = next(text for text in fenced(request.config.rootpath / "README.md", "yaml") if "gouda:" in text)
    source = yaml.safe_load(bench.config().read_text())["gouda"]["source_checkpoint"]
    stock = bench.config("GaitSet", None, trainer_cfg={"total_iter": 1, "save_iter": 1}).read_text()
    assert "loss_cfg:" in stock and "trainer_cfg:" in stock
    pasted = re.sub(r"(source_checkpoint:) \S+", rf"\1 {source}", block)
    bench.path.write_text(stock + pasted)
    assert "no attribute 'GoudaLoss'" in bench.main(before=without_plugin, fails=True)
    assert not list(bench.folder.glob("output/**/*.pt"))

    stock = bench.config(block=None).read_text()  # The same config, with a quicker model.
    bench.path.write_text(
        stock + pasted.replace("gouda:\n", "gouda:\n  repeats: 0.1\n  curriculum: [100]\n  embed_frames: 2\n", 1)
    )
    bench.main()
    assert list(bench.folder.glob("output/CASIA-B/*/gouda-*/best.pt"))


def test_our_configs_fail_without_the_plugin(bench, request):
    cfgs = yaml.safe_load((request.config.rootpath / "configs/gouda/gaitset.yaml").read_text())
    bench.path.write_text(yaml.safe_dump({**cfgs, "data_cfg": {**cfgs["data_cfg"], **bench.target}}))
    assert "GoudaSampler" in bench.main(before=without_plugin, fails=True)


@pytest.mark.skipif(not hasattr(os, "SCHED_IDLE"), reason="it slows a thread through Linux's scheduler")
def test_leaving_the_group_waits_for_a_slow_thread_of_gloos(tmp_path):
    script = """
import faulthandler, os, sys, torch, torch.distributed as dist
from opengait_gouda.plugin.compat.shutdown import leave_group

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
    assert python(script, tmp_path).stdout.split()[-1] == "False"
