"""Every config in OpenGait's checkout, narrowed and with random weights: does it adapt, or why not?"""

from __future__ import annotations

import json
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
from opengait_gouda.engine.run_folder import BEST, RunFolder
from opengait_gouda.errors import GoudaError
from opengait_gouda.evaluation.whole_walks import embed_whole
from opengait_gouda.plugin.checkout import find_checkout
from opengait_gouda.plugin.config_file import merged
from opengait_gouda.plugin.inputs import source_sections
from opengait_gouda.plugin.job import Job
from opengait_gouda.plugin.outcome import frame_limit
from opengait_gouda.plugin.standalone import open_model

from .host import in_fresh_process, main_py, save_random_source, stock_model
from .stock_configs import input_kinds, narrowed, write_data

# The default recipe, cut down to one stage of two steps.
BLOCK = {"curriculum": [100], "repeats": 1, "batch_triplets": 4, "holdout": 30, "clip_frames": 3, "embed_frames": 3}
# Random weights find nobody, so two people are given, for the solve and the loss to have someone to work on.
PEOPLE = {"labelled": ["001", "002"], "labelled_use": "groups"}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    checkout = find_checkout()
    by_row: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(checkout.glob("configs/*/*.yaml")):
        if "model_cfg" in yaml.safe_load(path.read_bytes()):
            name = str(path.relative_to(checkout / "configs"))
            cfgs = narrowed(checkout, name)
            by_row[cfgs["model_cfg"]["model"], " + ".join(input_kinds(cfgs))][_what_matters(cfgs)].append(name)
    for (model, inputs), alike in sorted(by_row.items()):
        trials = [in_fresh_process(trial, names[0]) for names in alike.values()]
        row = {"Model": model, "Input": inputs, "Configs": sum(map(len, alike.values())), "Run": len(trials)}
        if refusals := sorted({each["refusal"] for each in trials if "refusal" in each}):
            yield {**row, "Adapts": " ".join(f"No: {refusal}." for refusal in refusals)}
            continue
        yield {
            **row,
            "Adapts": "Yes" if all(each["learnt"] for each in trials) else "No: its weights did not change.",
            "Last linear layer": "found" if all(each["last_layer"] for each in trials) else "none",
            "Difference": f"{max(each['difference'] for each in trials):.0e}",
        }


def trial(name: str) -> dict[str, Any]:
    """Adapt through main.py, compare the source's embeddings with OpenGait's own, and let OpenGait load best.pt."""
    stock = narrowed(find_checkout(), name)
    try:
        source = save_random_source(stock)
    except GoudaError as refusal:
        return {"refusal": str(refusal).split(":")[-1 if "cannot be adapted" in str(refusal) else 0].strip(" .")}
    data_cfg = {**write_data(Path.cwd(), stock), "dataset_name": source["source_dataset"], "num_workers": 0}
    stock = merged(stock, {"data_cfg": data_cfg})
    block = {**source, **BLOCK, **PEOPLE, "views": "views.csv", "output": "run"}
    cfgs = {**stock, "gouda": block}
    main_py(cfgs)

    folder, job = RunFolder(Path("run")), Job(cfgs, Path("config.yaml"))
    states = [folder.load_weights(iteration) for iteration in folder.kept()]
    first = next(key for key, weight in states[0].items() if weight.ndim > 2 and "student" not in key)
    encoder = open_model(job, ProcessGroup(device=best_device()))
    host = stock_model(stock, training=False, checkpoint=source["source_checkpoint"])
    difference = _difference(job, encoder, host)
    host.resume_ckpt(str(folder.path / BEST))  # Strictly.
    return {
        "learnt": folder.finished and any(not torch.equal(states[0][first], state[first]) for state in states),
        "last_layer": find_last_layer(encoder, job.sequences(train=False)[0]) is not None,
        "difference": difference,
    }


def _difference(job: Job, encoder: Encoder, host: Any) -> float:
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
