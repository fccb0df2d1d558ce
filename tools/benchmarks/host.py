"""Running OpenGait's main.py for a benchmark: in a process of its own, and outside the checkout."""

from __future__ import annotations

import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import yaml

from opengait_gouda.plugin.checkout import MAIN, find_checkout, import_opengait
from opengait_gouda.plugin.config_file import merged
from opengait_gouda.plugin.network import bare_network, constructor, model_class, refuse_missing_weights

_CONTEXT = multiprocessing.get_context("forkserver")


def in_fresh_process(work: Callable[..., Any], *arguments: Any, folder: Path | None = None) -> Any:
    """The result of `work`, run as the only rank, in `folder` or else an empty one. Its output goes to output.log."""
    _CONTEXT.set_forkserver_preload(["torchvision", "matplotlib.pyplot", "torch.utils.tensorboard", __name__])
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, _CONTEXT) as pool:
        return pool.submit(_as_only_rank, folder or Path(scratch), torch.get_num_threads(), work, arguments).result()


def _as_only_rank(folder: Path, threads: int, work: Callable[..., Any], arguments: Any) -> Any:
    torch.set_num_threads(threads)
    os.environ["OPENGAIT_ROOT"] = str(find_checkout())
    os.chdir(folder)
    if not Path("configs").exists():
        Path("configs").symlink_to(find_checkout() / "configs")  # OpenGait looks for its defaults here.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        os.environ.update(RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(probe.getsockname()[1]))
    log = os.open("output.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(log, stream)
    sys.dont_write_bytecode = True  # Not into the checkout.
    return work(*arguments)


def main_py(cfgs: dict[str, Any], phase: str = "train", seed: int = 0) -> None:
    """All that main.py does once it has started, in this process. It can be called again."""
    checkout = find_checkout()
    Path("config.yaml").write_text(yaml.safe_dump(cfgs))
    import_opengait(checkout)
    sys.argv = [MAIN]
    main = runpy.run_path(str(checkout / MAIN))
    join_group()
    models, name = main["models"], cfgs["model_cfg"]["model"]
    stock = getattr(models, name)
    try:
        loaded = main["config_loader"]("config.yaml")
        main["initialization"](loaded, phase == "train")
        main["init_seeds"](seed)  # main.py's own is the rank.
        main["run_model"](loaded, phase == "train")
    finally:
        setattr(models, name, stock)


def loaded_model(training: bool) -> Any:
    """The model of the config that `main_py` last ran."""
    cfgs = import_module("utils").config_loader("config.yaml")
    return getattr(import_module("modeling.models"), cfgs["model_cfg"]["model"])(cfgs, training)


def join_group() -> None:
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")


def stock_model(cfgs: dict[str, Any], training: bool, checkpoint: str | int = 0) -> Any:
    """A model as OpenGait makes it from a config with none of our blocks, with its own loader."""
    import_opengait(find_checkout())
    join_group()
    utils, kind = import_module("utils"), model_class(cfgs["model_cfg"]["model"])
    utils.get_msg_mgr().init_manager("logs", False, 10**9)
    engine = {"restore_hint": checkpoint, "restore_ckpt_strict": True, "with_test": False, "sync_BN": False}
    evaluator = {**engine, "enable_float16": False, "sampler": {"batch_size": 1}}
    cfgs = merged(yaml.safe_load(Path("configs/default.yaml").read_bytes()), cfgs)
    cfgs = merged(cfgs, {"trainer_cfg": engine, "evaluator_cfg": evaluator})
    if constructor(kind) is not kind.__init__:  # Its own wants a list of data sets.
        cfgs["data_cfg"] = [cfgs["data_cfg"]]
    return kind(cfgs, training)


def save_random_source(cfgs: dict[str, Any], path: str = "source.pt") -> dict[str, str]:
    """A checkpoint of the config's model, and the keys of the `gouda` block that name it."""
    import_opengait(find_checkout())
    torch.manual_seed(0)
    model_cfg, dataset = cfgs["model_cfg"], cfgs["data_cfg"].get("dataset_name", "CASIA-B")
    refuse_missing_weights(model_cfg)
    torch.save({"model": bare_network(model_class(model_cfg["model"]), model_cfg, dataset, cfgs).state_dict()}, path)
    return {"source_checkpoint": path, "source_dataset": dataset}
