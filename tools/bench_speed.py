"""Our embedding and training against OpenGait's own loops, at stock widths, on the device present.

python -m tools.bench_speed CASIA-B-pkl gaitset
"""

from __future__ import annotations

import json
import os
import tempfile
import time
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import typer
import yaml

from opengait_gouda.data.clips import Clips
from opengait_gouda.data.index import listing
from opengait_gouda.data.sequences import MAX_FRAMES, survey
from opengait_gouda.engine.target import whole
from opengait_gouda.plugin.checkout import find_checkout, import_opengait
from opengait_gouda.plugin.config_file import merged

from .timing import seconds

STOCK = {
    "gaitset": "gaitset/gaitset.yaml",
    "gaitpart": "gaitpart/gaitpart.yaml",
    "gaitgl": "gaitgl/gaitgl.yaml",
    "gaitbase": "gaitbase/gaitbase_da_casiab.yaml",
}


def build(cfgs: dict[str, Any], training: bool) -> Any:
    """A model as main.py makes it."""
    utils = import_module("utils")
    Path("config.yaml").write_text(yaml.safe_dump(cfgs))
    cfgs = utils.config_loader("config.yaml")
    model = getattr(import_module("modeling.models"), cfgs["model_cfg"]["model"])(cfgs, training)
    return utils.get_ddp_module(model, cfgs["trainer_cfg"]["find_unused_parameters"])


def steps_per_second(model: Any, steps: int) -> float:
    """OpenGait's run_train, after two steps of warming up."""
    batches = iter(model.train_loader)

    def run(count: int) -> None:
        model.module.train_loader = islice(batches, count)
        type(model.module).run_train(model)

    run(2)
    return steps / seconds(run, steps, repeats=1)


def main(root: Path, model: str, sequences: int = 110, triplets: int = 32, frames: int = 30, steps: int = 20) -> None:
    """Lower the sizes on a CPU, where one step of the paper's takes a minute. Zero steps times embedding alone."""
    checkout, root = find_checkout(), root.absolute()
    import_opengait(checkout)
    os.chdir(tempfile.mkdtemp())
    Path("configs").symlink_to(checkout / "configs")
    dist.init_process_group(
        "nccl" if torch.cuda.is_available() else "gloo",
        f"file://{Path('group').absolute()}",
        rank=0,
        world_size=1,
    )
    manager = import_module("utils").get_msg_mgr()
    manager.init_manager("logs", False, 10**9)
    manager.logger.setLevel("ERROR")

    # The first few sequences of ten subjects, as links.
    people = listing(root)[0][:10]
    for person in people:
        for folder in sorted(root.glob(f"{person}/*/*"))[:: max(1, 1100 // sequences) | 1][: max(3, sequences // 10)]:
            for part in ("train", "test"):
                link = Path("data", part + person, *folder.parts[-2:])
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(folder)
    Path("partition.json").write_text(
        json.dumps({f"{part.upper()}_SET": [part + p for p in people] for part in ("train", "test")})
    )
    engine = {"restore_hint": 0, "with_test": False, "sync_BN": False}
    sampler = {"batch_size": [2, 2 * triplets], "frames_num_fixed": frames}
    stock = merged(
        yaml.safe_load((checkout / "configs" / STOCK[model.lower()]).read_text()),
        {
            "data_cfg": {"dataset_root": "data", "dataset_partition": "partition.json"},
            "trainer_cfg": {**engine, "sampler": sampler},
            "evaluator_cfg": {**engine, "sampler": {"batch_size": 1}},
        },
    )

    theirs, found = build(stock, False), []
    torch.save({"model": theirs.module.state_dict()}, "source.pt")
    with torch.no_grad():
        their_time = seconds(lambda: found.append(torch.from_numpy(theirs.inference(1)["embeddings"])), repeats=1)
    their_steps = steps_per_second(build(stock, True), steps) if steps else 0

    block = {
        "source_checkpoint": "source.pt",
        "batch_triplets": triplets,
        "clip_frames": frames,
        "margin": 2,
        "output": "run",
    }
    ours = build(
        {**stock, "gouda": {**block, "embed_frames": 3, "holdout": 30, "neighbours": 1, "repeats": 10_000}},
        True,
    )
    encoder, data = ours.encoder, ours.sequences
    for bfloat16 in dict.fromkeys([False, encoder.bfloat16]):
        encoder.bfloat16 = bfloat16
        took = seconds(
            lambda: found.append(encoder.embed(whole(data, survey(data, encoder.group).lengths), Clips(MAX_FRAMES))),
            repeats=1,
        )
        error = float((found[-1] - found[0]).norm() / found[0].norm())
        print(
            f"{model}, {len(data)} sequences, {'bfloat16' if bfloat16 else 'float32'}: "
            f"OpenGait {len(data) / their_time:.2f}/s, "
            f"ours {len(data) / took:.2f}/s, {their_time / took:.2f}x, relative difference {error:.1e}"
        )
    if steps:
        backbone = [0.0]
        forward, backward = encoder.forward, torch.Tensor.backward

        def timed(work: Any) -> Any:
            def timing(*arguments: Any) -> Any:
                began, result = time.perf_counter(), work(*arguments)
                backbone.append(time.perf_counter() - began)
                return result

            return timing

        encoder.forward, torch.Tensor.backward = timed(forward), timed(backward)
        our_steps = steps_per_second(ours, steps)
        share = (
            ""
            if torch.cuda.is_available()
            else f"; {sum(backbone[-2 * steps :]) * our_steps / steps:.1%} of ours is forward and backward"
        )
        print(
            f"{model}, {4 * triplets} clips of {frames}: OpenGait {their_steps:.3f} steps/s, "
            f"ours {our_steps:.3f}, {our_steps / their_steps:.2f}x{share}"
        )


if __name__ == "__main__":
    typer.run(main)
