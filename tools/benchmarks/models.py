"""Every config in OpenGait's checkout, narrowed and with random weights: does it adapt, or why not?"""

from __future__ import annotations

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from opengait_gouda.compute.devices import best_device
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.survey import survey
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.last_layer import find_last_layer
from opengait_gouda.engine.run_folder import BEST
from opengait_gouda.errors import GoudaError
from opengait_gouda.evaluation.whole_walks import embed_whole
from opengait_gouda.plugin.checkout import find_checkout
from opengait_gouda.plugin.config_file import merged
from opengait_gouda.plugin.inputs import source_sections
from opengait_gouda.plugin.outcome import frame_limit
from opengait_gouda.plugin.run_config import RunConfig
from opengait_gouda.plugin.standalone import inside, open_model

from .host import in_fresh_process, main_py, save_random_source, stock_model
from .stock_configs import input_kinds, narrowed, write_data

BRIEF = {"batch_triplets": 1, "holdout": 30, "clip_frames": 3, "embed_frames": 2, "judge_tracks": False}
# One step. The widest margin gives triplets even with random weights.
PAPER = {**BRIEF, "recipe": "paper", "curriculum": [5], "repeats": 1, "checks_per_stage": 1, "margin": 2}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    yield from in_fresh_process(_rows)


def _rows() -> list[dict[str, Any]]:
    checkout, home = find_checkout(), Path.cwd()
    by_row: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(checkout.glob("configs/*/*.yaml")):
        if "model_cfg" in yaml.safe_load(path.read_bytes()):
            name = str(path.relative_to(checkout / "configs"))
            cfgs = narrowed(checkout, name)
            by_row[cfgs["model_cfg"]["model"], " + ".join(input_kinds(cfgs))][_what_matters(cfgs)].append(name)
    rows = []
    for (model, inputs), alike in sorted(by_row.items()):
        trials = []
        for name, *_ in alike.values():
            with tempfile.TemporaryDirectory(dir=home) as folder, inside(Path(folder)):
                Path("configs").symlink_to(checkout / "configs")
                trials.append(trial(name, block=None if trials else PAPER))
        counts = {"Configs": sum(map(len, alike.values())), "Compared": len(trials)}
        rows.append({"Model": model, "Input": inputs, **counts, **_verdict(trials)})
    return rows


def _verdict(trials: list[dict[str, Any]]) -> dict[str, Any]:
    if refusals := sorted({each["refusal"] for each in trials if "refusal" in each}):
        return {"Compared": 0, "Adapts": f"No: {'; '.join(refusals)}"}
    return {
        "Adapts": "Yes" if trials[0]["learnt"] else "No: its weights did not change",
        "Last linear layer": "found" if trials[0]["last_layer"] else "none",
        "Difference": f"{max(each['difference'] for each in trials):.0e}",
    }


def trial(name: str, block: dict[str, Any] | None) -> dict[str, Any]:
    """Compare the source's embeddings with OpenGait's own. With a block, adapt too, and let OpenGait load best.pt."""
    stock = narrowed(find_checkout(), name)
    try:
        source = save_random_source(stock)
    except GoudaError as refusal:
        return {"refusal": re.search(r"(gives|needs) [^:.]*", str(refusal))[0]}
    data_cfg = {**write_data(Path.cwd(), stock), "dataset_name": source["source_dataset"], "num_workers": 0}
    stock = merged(stock, {"data_cfg": data_cfg})
    cfgs = {**stock, "gouda": {**source, **(block or {}), "views": "views.csv", "output": "run"}}
    job = RunConfig(cfgs, Path("config.yaml"))
    encoder = open_model(job, ProcessGroup(device=best_device()))
    host = stock_model(stock, training=False, checkpoint=source["source_checkpoint"])
    found = {"difference": _difference(job, encoder, host)}
    if block is None:
        return found

    main_py(cfgs)
    host.resume_ckpt(str(job.folder.path / BEST))  # Strictly.
    trained = job.folder.iterations()[-1]  # The chosen checkpoint may be the first solve.
    before, after = job.source_weights, job.folder.load_weights(trained)
    convolutions = [key for key, weight in before.items() if weight.ndim > 3]
    return {
        **found,
        "learnt": job.folder.finished and any(not torch.equal(before[key], after[key]) for key in convolutions),
        "last_layer": find_last_layer(encoder, job.sequences(train=False)[0]) is not None,
    }


def _difference(job: RunConfig, encoder: Encoder, host: Any) -> float:
    """Between our embeddings of the test set and OpenGait's, relative to their size."""
    sequences = job.sequences(train=False)
    encoder.probe(sequences[0])
    lengths = survey(sequences, encoder.group, judge=False).lengths
    ours = embed_whole(encoder, sequences, np.arange(len(sequences)), lengths, frame_limit(job))
    before = torch.get_rng_state()
    with torch.no_grad():
        theirs = torch.from_numpy(host.inference(1)["embeddings"])
    if "nsample" in job.model_cfg:  # LidarGait++ draws points at random: give both the same draws, for one sequence.
        torch.set_rng_state(before)
        iter(host.test_loader)  # It draws a seed.
        ours, theirs = embed_whole(encoder, sequences, np.arange(1), lengths), theirs[:1]
    return float((ours - theirs).norm() / theirs.norm())


def _what_matters(cfgs: dict[str, Any]) -> str:
    """Configs that agree in this, once narrowed, differ only in their training, data set or protocol."""
    sections = source_sections(cfgs)
    sampler = sections["evaluator_cfg"].get("sampler", {})
    return json.dumps(
        [
            cfgs["model_cfg"],
            cfgs["data_cfg"].get("dataset_name") in ("OUMVLP", "GREW") and cfgs["model_cfg"]["model"] == "GaitGL",
            sections["data_cfg"],
            sections["evaluator_cfg"].get("transform"),
            sampler.get("frames_num_fixed") if "fixed" in sampler.get("sample_type", "") else None,
        ],
        sort_keys=True,
    )
