"""OpenGait's own configs, narrowed for a CPU, and generated data of the kind that each of them takes."""

from __future__ import annotations

import json
import pickle
import re
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from opengait_gouda.data.walkers.body import new_person
from opengait_gouda.data.walkers.camera import Camera
from opengait_gouda.data.walkers.scenes import walk
from opengait_gouda.plugin.config_file import merged

FRAMES = 4
PEOPLE = [f"{number:03d}" for number in range(1, 8)]
TEST_PEOPLE = 1
WALKS = {"nm-01": (0, 90), "nm-05": (0, 90)}
_WIDTHS = ("channels", "in_channels", "out_channels", "lateral_dim", "hidden_dim")
_NARROWING = 8

# What these models' code leaves of their widths to the config.
_FIXED_WIDTHS: dict[str, dict[str, Any]] = {
    "SwinGait": {"Backbone": {"channels": [8, 16]}},
    "SkeletonGaitPP": {"Backbone": {"C": 1}},
    "MultiGaitpp": {},
    "DenoisingGait": {},
    "GaitTR": {},
    "MultiScaleGaitGraph": {},
}
# Keys that these models read, and that some of OpenGait's configs leave out. OpenGait cannot build those either.
_FORGOTTEN: dict[str, dict[str, Any]] = {
    "MultiGaitpp": {"Backbone": {"in_channels": 1}},
    "GaitEdge": {"kernel_size": 3},
}


def stock(checkout: Path, name: str) -> dict[str, Any]:
    """A config as it is, with the first of its data sets."""
    cfgs = yaml.safe_load((checkout / "configs" / name).read_bytes())
    return {**cfgs, "data_cfg": cfgs["data_cfg"][0]} if isinstance(cfgs["data_cfg"], list) else cfgs


def narrowed(checkout: Path, name: str) -> dict[str, Any]:
    """A config with fewer channels, and one block to a stage."""
    cfgs = stock(checkout, name)
    model_cfg, model = cfgs["model_cfg"], cfgs["model_cfg"]["model"]
    model_cfg = _shrunk(model_cfg, widths=model not in _FIXED_WIDTHS)
    if "nsample" in model_cfg:
        model_cfg.update(channel=2, npoints=[32, 24, 16], nsample=4)
    model_cfg = merged(_FORGOTTEN.get(model, {}), merged(model_cfg, _FIXED_WIDTHS.get(model, {})))
    sampler = cfgs["evaluator_cfg"]["sampler"]
    if "points_in_use" in sampler:  # OpenGait would draw points at random, and so never repeat its embeddings.
        sampler["points_in_use"]["points_num"] = None
    return {**cfgs, "model_cfg": model_cfg}


def _shrunk(value: Any, widths: bool, key: str = "") -> Any:
    if isinstance(value, dict):
        return {inner: _shrunk(item, widths, inner) for inner, item in value.items()}
    if isinstance(value, list):
        return [_shrunk(item, widths, key) for item in value]
    if key in ("layers", "blocks"):
        return 1
    if key in ("class_num", "num_id"):
        return 3
    if widths and key == "layers_cfg":  # Such as "FC-64-2".
        return re.sub(r"(?<=C-)\d+", lambda found: str(int(found[0]) // _NARROWING), value)
    is_width = widths and key in _WIDTHS and value >= 32  # Smaller numbers count the input's channels.
    return value // _NARROWING if is_width else value


def input_kinds(cfgs: dict[str, Any]) -> list[str]:
    """What each of the config's inputs is."""
    model_cfg = cfgs["model_cfg"]
    transforms = json.dumps(cfgs["evaluator_cfg"].get("transform"))
    maps = "parsing maps" if "Parsing" in transforms else "silhouettes"
    several = {
        "SMPLGait": [maps, "SMPL"],
        "SkeletonGaitPP": ["skeleton maps", "silhouettes"],
        "GaitEdge": ["ratios", "RGB", "silhouettes"],
        "DenoisingGait": ["diffusion features", "silhouettes"],
        "MultiGaitpp": ["stacked maps"],
        "LidarGaitPlusPlus": ["point clouds"],
    }
    if model_cfg["model"] in several:
        return several[model_cfg["model"]]
    if "Rgb" in transforms:
        return ["RGB"]
    if "joint_format" in model_cfg or "graph_cfg" in model_cfg:
        return ["poses"]
    if model_cfg.get("Backbone", {}).get("in_channels") == 2:
        return ["skeleton maps"]
    return ["depth maps"] if model_cfg.get("backbone_cfg", {}).get("in_channel") == 3 else [maps]


def write_data(folder: Path, cfgs: dict[str, Any]) -> dict[str, str]:
    """Write the pickles where the config's data_in_use looks for them, and views.csv. Returns the keys of data_cfg."""
    kinds, rng = input_kinds(cfgs), np.random.default_rng(0)
    in_use = cfgs["data_cfg"].get("data_in_use") or [True] * len(kinds)
    for name, frames in _walks().items():
        (sequence := folder / "data" / name).mkdir(parents=True)
        inputs = iter(kinds)
        for at, used in enumerate(in_use):
            value = _input(next(inputs), frames, cfgs, rng) if used else np.zeros(len(frames))
            (sequence / f"{at:02d}.pkl").write_bytes(pickle.dumps(value))
    rows = (f"{name},{int(name[-3:])}\n" for name in _walks())
    (folder / "views.csv").write_text("".join(["sequence,view\n", *rows]))
    partition = {"TRAIN_SET": PEOPLE[:-TEST_PEOPLE], "TEST_SET": PEOPLE[-TEST_PEOPLE:]}
    (folder / "partition.json").write_text(json.dumps(partition))
    return {"dataset_root": str(folder / "data"), "dataset_partition": str(folder / "partition.json")}


@cache
def _walks() -> dict[str, np.ndarray]:
    rng, made = np.random.default_rng(0), {}
    for subject in PEOPLE:
        person = new_person(rng)
        for kind, views in WALKS.items():
            for view in views:
                frames = walk(person, np.arange(FRAMES) * 3.0, np.full(FRAMES, view), "nm", Camera(pitch=20), rng)
                made[f"{subject}/{kind}/{view:03d}"] = frames
    return made


def _input(kind: str, cut: np.ndarray, cfgs: dict[str, Any], rng: np.random.Generator) -> Any:
    """One input of a walk, whose silhouettes are `cut` [t, 64, 44]."""
    model_cfg, evaluator_cfg = cfgs["model_cfg"], cfgs["evaluator_cfg"]
    transforms = json.dumps(evaluator_cfg.get("transform", "Cutting"))
    frames = np.pad(cut, [(0, 0), (0, 0), (10, 10)]) if "Cutting" in transforms or "Rgb" in transforms else cut
    if '"img_w": 128' in transforms:
        frames = frames.repeat(2, axis=1).repeat(2, axis=2)
    if model_cfg["model"] in ("MultiGaitpp", "DenoisingGait"):  # Their widths are fixed, so their frames are small.
        frames = cut[:, ::4, 6:38:2] if kind == "stacked maps" else cut[:, ::2, 10:34]

    def channels(count: int) -> np.ndarray:
        return (frames[:, None] * rng.uniform(0.3, 1, (count, 1, 1))).astype(np.uint8)

    if kind == "poses":
        return _poses(cfgs, rng)
    if kind == "stacked maps":
        return channels(model_cfg["Backbone"]["part1_channel"] + model_cfg["Backbone"]["part2_channel"])
    part_of_row = 1 + np.arange(frames.shape[1])[:, None] * 11 // frames.shape[1]  # Eleven parts, head to feet.
    return {
        "silhouettes": frames,
        "parsing maps": ((frames > 127) * part_of_row).astype(np.uint8),
        "skeleton maps": channels(2),
        "depth maps": channels(3),
        "RGB": channels(3),
        "diffusion features": channels(4).astype(np.float32) / 255,
        "SMPL": rng.normal(size=(len(frames), 85)),
        "ratios": np.full(len(frames), 0.7),
        "point clouds": list(rng.normal(size=(len(frames), 48, 3))),
    }[kind]


def _poses(cfgs: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """As long as the evaluator's fixed length, since OpenGait starts at a random frame of any other sequence."""
    sampler = cfgs["evaluator_cfg"]["sampler"]
    length = sampler["frames_num_fixed"] if sampler["sample_type"].startswith("fixed") else FRAMES
    joints = 18 if cfgs["model_cfg"].get("joint_format") == "alphapose" else 17
    moving = rng.uniform(1, 4, (joints, 2)) + rng.normal(0, 0.1, (length, joints, 2))
    return np.concatenate([moving, np.ones((length, joints, 1))], axis=2)


def write_walks(folder: Path, people: int, frames: int) -> dict[str, Any]:
    """Silhouettes laid out like CASIA-B, twelve walks to a person. A quarter of the people are scored."""
    rng, subjects = np.random.default_rng(0), [f"{number:03d}" for number in range(1, people + 1)]
    for subject in subjects:
        person = new_person(rng)
        for kind, view in product(("nm-01", "nm-05", "bg-01"), (0, 54, 108, 144)):
            cut = walk(person, np.arange(frames) * 1.0, np.full(frames, view), kind[:2], Camera(pitch=20), rng)
            (sequence := folder / f"data/{subject}/{kind}/{view:03d}").mkdir(parents=True)
            (sequence / "frames.pkl").write_bytes(pickle.dumps(np.pad(cut, [(0, 0), (0, 0), (10, 10)])))
    scored = max(2, people // 4)
    (folder / "partition.json").write_text(
        json.dumps({"TRAIN_SET": subjects[:-scored], "TEST_SET": subjects[-scored:]})
    )
    paths = {"dataset_root": str(folder / "data"), "dataset_partition": str(folder / "partition.json")}
    return {"dataset_name": "CASIA-B", "test_dataset_name": "CASIA-B", "data_in_use": None, **paths}
