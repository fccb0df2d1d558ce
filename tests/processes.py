"""Starting processes quickly: forks of one that has done the slow imports."""

import multiprocessing
import os
import runpy
import socket
import sys
from dataclasses import dataclass
from importlib import import_module

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "torch._dynamo",
        "torchvision",
        "cv2",
        "matplotlib.pyplot",
        "torch.utils.tensorboard",
        "sklearn.decomposition",
        "kornia",
        "timm.layers",
        "opengait_gouda.driver",
        "opengait_gouda.plugin.blocks",
        "tests.fixtures",
    ]
)


@dataclass
class Ended:
    codes: list
    output: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _as_rank(rank, size, port, log, folder, work, arguments):
    import torch

    torch.set_num_threads(1)
    multiprocessing.set_start_method("fork", force=True)  # For OpenGait's loader workers.
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(size),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
    )
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    os.chdir(folder)
    stream = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(stream, 1)
    os.dup2(stream, 2)
    try:
        work(*arguments)
    except BaseException:
        sys.excepthook(*sys.exc_info())  # As the interpreter would.
        sys.exit(1)


def start(folder, work, *arguments, ranks=1):
    log, port = folder / "output.log", free_port()
    log.write_text("")
    processes = [
        CONTEXT.Process(target=_as_rank, args=(r, ranks, port, log, folder, work, arguments)) for r in range(ranks)
    ]
    for process in processes:
        process.start()
    return processes


def finish(folder, processes):
    for process in processes:
        process.join(240)
        process.kill()
    return Ended([process.exitcode for process in processes], (folder / "output.log").read_text())


def run(folder, work, *arguments, ranks=1):
    return finish(folder, start(folder, work, *arguments, ranks=ranks))


def without_report():
    """Drawing the figures takes longer than a small run."""
    for module in ("publish", "scoring"):
        import_module(f"opengait_gouda.evaluation.{module}").write_report = lambda folder: None


def main_py(opengait, arguments, before=None, gpu=False, report=True):
    """OpenGait's own main.py, in this process."""
    if not report:
        without_report()
    if not gpu:  # Only a CPU repeats results bit for bit, or takes more ranks than there are GPUs.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if before:
        before()
    script = str(opengait / "opengait/main.py")
    sys.argv, sys.dont_write_bytecode = [script, *arguments], True
    sys.path.insert(0, os.path.dirname(script))
    runpy.run_path(script, run_name="__main__")
