"""Writing a config that adapts a checkpoint to a folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from ..config import GoudaBlock, parse
from ..data.datasets import known_as
from ..data.index import Entry, scan, subjects_of
from ..data.partition import Partition, read_partition, split
from ..errors import GoudaError
from ..files import write_atomic
from ..models.bundled import weights_path
from ..models.set_network import SetNetwork
from ..views.folders import from_folders
from ..views.sources import SOURCES, ViewSource
from .checkpoints import read_weights, with_class_count
from .config_file import read_config
from .job import GOUDA_LOSS

RECOMMENDED = "fast"


def write_config(
    source: Path | None, checkpoint: Path | None, root: Path, out: Path, partition: Path | None, views: str | None
) -> str:
    """Write the config and, unless one is given, a partition beside it. Returns what to tell the user."""
    new_partition = out.with_suffix(".partition.json")
    for path in (out, *([] if partition else [new_partition])):
        if path.exists():
            raise GoudaError(f"{path} exists. Choose another --out, or remove it.")
    if (source is None) != (checkpoint is None):
        raise GoudaError("Give both --config and --checkpoint, or neither for the bundled model.")
    cfgs = read_config(source) if source else {"model_cfg": {"model": "GoudaSetNetwork"}}
    checkpoint = checkpoint or weights_path(SetNetwork)
    if not isinstance(cfgs.get("model_cfg"), dict) or not isinstance(cfgs.get("data_cfg", {}), dict):
        raise GoudaError(f"{source} must have a model_cfg, and one data_cfg at most.")
    model_cfg = with_class_count({"model": "Baseline", **cfgs["model_cfg"]}, read_weights(checkpoint))
    entries = scan(root)
    dataset = known_as(root.resolve().name) or root.resolve().name
    flat = all("/" not in entry.name for entry in entries)
    subjects = subjects_of(entries)
    chosen = read_partition(partition) if partition else Partition(subjects, []) if flat else split(subjects)
    views = views or _pick_views(entries, dataset)
    views = views if views in SOURCES else str(Path(ViewSource(views).name).absolute())

    block = {
        "source_checkpoint": str(checkpoint.absolute()),
        "source_dataset": cfgs.get("data_cfg", {}).get("dataset_name"),
        "views": views,
        "recipe": RECOMMENDED,
        "output": str(out.absolute().parent / "runs" / out.stem),
    }
    data_cfg = {
        "dataset_name": dataset,
        "dataset_root": str(root.absolute()),
        "dataset_partition": str((partition or new_partition).absolute()),
        "num_workers": 2,
    }
    transform = (cfgs.get("evaluator_cfg") or {}).get("transform") or [{"type": "BaseSilCuttingTransform"}]
    sections = [
        _section(
            "The target. TRAIN_SET adapts, without its labels, and TEST_SET is scored.",
            {"data_cfg": data_cfg},
        ),
        _section("The source's layers, with its checkpoint's class count.", {"model_cfg": model_cfg}),
        *(
            [_section("The source's body-shape branch.", {"body_shape": cfgs["body_shape"]})]
            if "body_shape" in cfgs
            else []
        ),
        _section(
            "What the source model saw of each frame.",
            {"evaluator_cfg": {"transform": transform, "metric": "cos"}},
        ),
        _section(
            "Without the plugin, these two make OpenGait stop instead of training on the target's labels.",
            {"loss_cfg": GOUDA_LOSS, "trainer_cfg": {"sampler": {"type": "GoudaSampler"}}},
        ),
        _commented_block(block),
    ]
    if not partition:
        write_atomic(new_partition, chosen.dumps())
    write_atomic(out, "\n".join(sections))
    scored = f"{len(chosen.test):,} are scored" if chosen.test else "none is scored, since the tracks have no labels"
    return (
        f"Wrote {out}: {len(entries):,} sequences, views from {views}. "
        f"{len(chosen.train):,} {'tracks' if flat else 'subjects'} adapt, and {scored}.\nNext: gouda check {out}"
    )


def _pick_views(entries: list[Entry], dataset: str) -> str:
    """Numbers in the folders of an unknown data set may be cameras or takes, so they are not trusted."""
    if known_as(dataset):
        try:
            from_folders([entry.name for entry in entries], dataset)
        except GoudaError:
            return "silhouettes"
        return "folders"
    return "silhouettes"


def _section(comment: str, content: dict[str, Any]) -> str:
    return f"# {comment}\n{yaml.safe_dump(content, sort_keys=False, allow_unicode=True)}"


def _commented_block(block: dict[str, Any]) -> str:
    """The chosen keys, then every other setting as a comment that shows its default."""
    values = parse(GoudaBlock, block).model_dump(mode="json")
    lines = ['# "recipe: paper" is the method as published.', "gouda:"]
    for key in [*block, *(key for key in values if key not in block)]:
        value = yaml.safe_dump([values[key]], default_flow_style=True, allow_unicode=True, width=10**6).strip()[1:-1]
        lines.append(f"  {'' if key in block else '# '}{key}: {value}  # {GoudaBlock.model_fields[key].description}")
    return "\n".join(lines) + "\n"
