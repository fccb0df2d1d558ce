"""Reading an OpenGait config as its author wrote it, before OpenGait's defaults fill it in."""

from __future__ import annotations

from collections import Counter
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from ..command_options import CommandOptions
from ..errors import GoudaError, nearest, some
from ..files import MB, read_bytes

LIMIT = 1 * MB
BLOCKS = ("gouda", "body_shape", "novel_view")
SECTIONS = (
    "data_cfg",
    "model_cfg",
    "model_cfg_by_source",
    "evaluator_cfg",
    "trainer_cfg",
    "loss_cfg",
    "optimizer_cfg",
    "scheduler_cfg",
)
INPUT_PATHS = (
    "dataset_root",
    "dataset_partition",
    "source_checkpoint",
    "test_data",
    "poses",
    "views",
    "mhformer_checkpoint",
    "priors",
)


def read_config(path: Path, command: CommandOptions | None = None) -> dict[str, Any]:
    """The config with the command's overrides. A block that OpenGait would silently ignore is refused."""
    content = read_bytes(path, LIMIT)
    try:
        tree, cfgs = yaml.compose(content, yaml.SafeLoader), yaml.safe_load(content)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise GoudaError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}. Save it as UTF-8, indent with spaces, "
            "and put Windows paths in single quotes or none."
        ) from error
    if not isinstance(cfgs, dict):
        raise GoudaError(f'{path} is not an OpenGait config: expected sections such as "data_cfg:".')
    for key, section in cfgs.items():
        if key not in BLOCKS and (meant := get_close_matches(str(key).lower(), BLOCKS, 1, 0.7)):
            raise GoudaError(f'{path}: nothing reads "{key}". Did you mean "{meant[0]}"?')
        if key in SECTIONS and isinstance(section, dict) and (inner := section.keys() & BLOCKS):
            raise GoudaError(f'{path}: "{inner.pop()}:" is indented under "{key}:". Move it to the start of its line.')
    if tree and cfgs.keys() & BLOCKS:
        _refuse_repeats(path, tree, cfgs)
    apply_overrides(cfgs, command or CommandOptions())
    return cfgs


def apply_overrides(cfgs: dict[str, Any], command: CommandOptions) -> None:
    for override in command.overrides:
        _override(cfgs, override, Path(command.folder or "."))


def _refuse_repeats(path: Path, tree: yaml.Node, cfgs: dict[str, Any]) -> None:
    """YAML keeps the last of two equal keys. Only the pasted block's loss_cfg means to replace another."""
    loss = cfgs.get("loss_cfg")
    ours_is_last = isinstance(loss, dict) and loss.get("type") == "GoudaLoss"
    blocks = [value for key, value in tree.value if key.value in BLOCKS and isinstance(value, yaml.MappingNode)]
    for mapping in (tree, *blocks):
        counts = Counter(str(key.value) for key, _ in mapping.value)
        twice = [key for key, count in counts.items() if count > 1 and not (key == "loss_cfg" and ours_is_last)]
        if twice:
            remedy = "Append the block at the end of the file." if twice == ["loss_cfg"] else "Merge them."
            raise GoudaError(f"{path} sets {some(twice)} twice, and YAML would drop the first. {remedy}")


def _override(cfgs: dict[str, Any], override: str, folder: Path) -> None:
    """Apply "section.key=value". A key with no section belongs to the gouda block."""
    dotted, equals, text = override.partition("=")
    *sections, key = dotted.strip().split(".")
    sections = sections or ["gouda"]
    if not equals or not key:
        raise GoudaError(f'--set {override}: expected key=value, such as "gouda.lr=1e-4".')
    if sections[0] not in (*BLOCKS, *SECTIONS):
        raise GoudaError(
            f'--set {override}: there is no such section. Did you mean "{nearest(sections[0], BLOCKS + SECTIONS)}"?'
        )
    place = cfgs
    for section in sections:
        if not isinstance(place.get(section) or {}, dict):
            raise GoudaError(f'--set {override}: "{section}" is not a section.')
        place[section] = place = dict(place.get(section) or {})
    if key in (*INPUT_PATHS, "output") and text:
        typed = folder / Path(text).expanduser()
        place[key] = str(typed) if key == "output" or (typed.exists() and (key != "views" or typed.is_file())) else text
        return
    try:
        place[key] = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise GoudaError(f"--set {override}: the value is not valid YAML.") from error


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Nested sections combined key by key, where `over` wins."""
    both = {key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), dict)}
    return {**base, **over, **{key: merged(base[key], over[key]) for key in both}}


def locate(path: str | Path, config: Path, setting: str) -> Path:
    """An input. A relative one is looked for in the working directory, as OpenGait does, then beside the config."""
    places = list(dict.fromkeys((base / Path(path).expanduser()).absolute() for base in (Path(), config.parent)))
    for place in places:
        if place.exists():
            return place
    raise GoudaError(f"{setting}: there is no {' and no '.join(map(str, places))}.")
