"""Writing a config that adapts a checkpoint to a folder."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ..command_options import CommandOptions
from ..compute.ranks import ProcessGroup
from ..config import Locations, parse
from ..data.datasets import known_as
from ..data.layout import roles
from ..data.names import plain_name
from ..data.partition import Partition, default_partition, read_partition
from ..data.sequences import Sequences, open_sequences
from ..engine.run_folder import BEST, SUMMARY
from ..errors import GoudaError, nearest, some
from ..evaluation.report import finished_run
from ..evaluation.verdict import ENOUGH_PEOPLE
from ..files import write_atomic
from ..plugin.checkout import NoCheckout
from ..plugin.checkpoints import read_weights, with_class_count
from ..plugin.config_file import merged, read_config
from ..plugin.host_config import GOUDA_LOSS
from ..plugin.inputs import source_sections
from ..plugin.run_config import RunConfig
from ..plugin.standalone import open_model
from ..plugin.stored_config import adapted_on, bundled_config, config_of_run, kept_checkpoint, with_checkpoint
from ..recipes import RECIPES, parse_settings
from ..views.folders import from_folders
from ..views.sources import SOURCES, ViewSource, default_source

TRIED = 20  # Sequences, of which one must be readable for the model to be tried on it.
_COMMENTS = {
    "data_cfg": "The target. TRAIN_SET adapts, without its labels, and TEST_SET is scored.",
    "model_cfg": "The source's layers, with its checkpoint's class count.",
    "body_shape": "The source's body-shape branch.",
    "evaluator_cfg": "What the source model saw of each walk, and how it was scored.",
    "loss_cfg": "Without the plugin, this and the sampler make OpenGait stop, instead of training on the labels.",
}


@dataclass(frozen=True)
class Source:
    cfgs: dict[str, Any]
    checkpoint: Path
    block: dict[str, Any] = field(default_factory=dict)  # The keys of the gouda block that belong to the model.
    adapted_on: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Target:
    root: Path
    test_data: Path | None = None
    partition: Path | None = None
    layout: str | None = None
    labelled: Sequence[str] = ()
    views: str | None = None


def choose_source(config: Path | None, checkpoint: Path | None, earlier: Path | None, opengait: Path | None) -> Source:
    if earlier and checkpoint:
        raise GoudaError("--from names the model to go on from, and so does --checkpoint. Give one of them.")
    if earlier:
        return _from_run(config_of_run(earlier, CommandOptions(), config, opengait))
    if config and checkpoint:
        cfgs = read_config(config)
        if not isinstance(cfgs.get("model_cfg"), dict):
            raise GoudaError(f"{config} has no model_cfg. Give the config that the checkpoint was trained with.")
        trained_on = cfgs.get("data_cfg")
        dataset = trained_on.get("dataset_name") if isinstance(trained_on, dict) else None
        return Source(cfgs, checkpoint, {"source_dataset": dataset})
    if config or checkpoint:
        raise GoudaError("Give both --config and --checkpoint, or neither for the bundled model.")
    bundled = bundled_config()
    return Source({**bundled, "evaluator_cfg": {"metric": "cos"}}, Path(bundled["gouda"]["source_checkpoint"]))


def write_config(source: Source, target: Target, out: Path, recipe: str | None, opengait: Path | None) -> str:
    """Write the config and, unless one is given, a partition beside it. Returns what to tell the user."""
    new_partition = out.with_suffix(".partition.json")
    output = out.absolute().parent / "runs" / out.stem
    for path in (out, *([] if target.partition else [new_partition])):
        if path.exists():
            raise GoudaError(f"{path} exists. Choose another --out, or remove it.")
    if output in source.checkpoint.absolute().parents:
        raise GoudaError(f"{out} would put its run in {output}, which holds the source. Choose another --out.")

    cfgs = _sections(source, target, target.partition or new_partition)
    in_use = cfgs["data_cfg"].get("data_in_use")
    sequences = open_sequences(target.root, layout=target.layout, data_in_use=in_use)
    test = open_sequences(target.test_data, data_in_use=in_use) if target.test_data else None
    labelled = _labelled(target, sequences)
    partition = _partition(target, sequences, labelled, source.adapted_on)
    block = {
        "source_checkpoint": str(source.checkpoint.absolute()),
        **source.block,
        "views": _views(target, sequences, cfgs["data_cfg"]["dataset_name"]),
        "layout": _layout(sequences),
        "test_data": str(target.test_data.absolute()) if target.test_data else None,
        "labelled": labelled or None,
        "recipe": parse_settings({"recipe": recipe}).recipe,
        "output": str(output),
    }
    block = {key: value for key, value in block.items() if value is not None}
    run_config = RunConfig({**cfgs, "gouda": block}, out)
    tried = _try_model(run_config, target, opengait)
    if tried and "views" not in block:
        block["views"] = run_config.views.name
    untested = "" if tried else "The model was not tried, since there is no OpenGait checkout here."
    people = _people(sequences, partition, test, labelled)

    if not target.partition:
        write_atomic(new_partition, partition.dumps())
    write_atomic(out, _as_yaml(cfgs, block))
    views = block.get("views", "the model's input")
    wrote = f"Wrote {out}: {len(sequences):,} sequences, views from {views}."
    following = f"Next: gouda check {shlex.quote(str(out))}"
    return "\n".join(filter(None, [wrote, sequences.describe(), people, untested, following]))


def _from_run(run_config: RunConfig) -> Source:
    """best.pt changes under `gouda keep`, and so the new run starts from the kept checkpoint that it equals."""
    folder = finished_run(run_config.folder.path)
    checkpoint = kept_checkpoint(folder, folder.read_json(SUMMARY)["selected_iteration"]) or folder.path / BEST
    model_cfg = with_checkpoint(run_config, checkpoint).model_cfg
    # An adapted model is made for cosine distance, whatever its own source was made for.
    cfgs = merged(run_config.written, {"model_cfg": model_cfg, "evaluator_cfg": {"metric": "cos"}})
    block = {
        "source_dataset": run_config.locations.source_dataset,
        "frame_height": folder.identity().get("frame_height"),
    }
    return Source(cfgs, checkpoint, block, adapted_on(folder).subjects)


def _sections(source: Source, target: Target, partition: Path) -> dict[str, Any]:
    kept = source_sections(source.cfgs)
    name = target.root.resolve().name
    data_cfg = {
        "dataset_name": known_as(name) or name,
        "dataset_root": str(target.root.absolute()),
        "dataset_partition": str(partition.absolute()),
        "num_workers": 2,
    }
    model_cfg = {"model": "Baseline", **source.cfgs["model_cfg"]}  # OpenGait's default.
    sections = {
        "data_cfg": {**data_cfg, **kept["data_cfg"]},
        "model_cfg": with_class_count(model_cfg, read_weights(source.checkpoint)),
        "body_shape": source.cfgs["body_shape"] or {} if "body_shape" in source.cfgs else None,
        "evaluator_cfg": kept["evaluator_cfg"] or None,
        "loss_cfg": dict(GOUDA_LOSS),
        "trainer_cfg": {**kept["trainer_cfg"], "sampler": {"type": "GoudaSampler"}},
    }
    return {name: section for name, section in sections.items() if section is not None}


def _labelled(target: Target, sequences: Sequences) -> list[str]:
    people = {subject for subject, labelled in zip(sequences.subjects, sequences.labelled) if labelled}
    named = list(dict.fromkeys(map(plain_name, target.labelled)))
    for name in named:
        if name not in people:
            guess = f'Did you mean "{nearest(name, people)}"?' if people else "No folder there is taken for a person."
            raise GoudaError(f'--labelled: "{name}" is not a person in {target.root}. {guess}')
    return named


def _partition(target: Target, sequences: Sequences, labelled: list[str], seen: frozenset[str]) -> Partition:
    """People whom the model will have seen are never in TEST_SET."""
    if target.partition:
        given = read_partition(target.partition)
        open_sequences(target.root, given.train, sequences.layout)  # It may be another data set's.
        if outside := [name for name in labelled if name not in given.train]:
            raise GoudaError(f"--labelled: {some(outside)} must be in the TRAIN_SET of {target.partition}.")
        return given
    made = default_partition(sequences)
    strangers = [] if target.test_data else [name for name in made.test if name not in seen and name not in labelled]
    # The last subjects are held out, so the labelled ones go first.
    adapting = dict.fromkeys([*labelled, *made.train, *made.test])
    scored = set(strangers)
    return replace(made, train=[name for name in adapting if name not in scored], test=strangers)


def _people(sequences: Sequences, partition: Partition, test: Sequences | None, labelled: list[str]) -> str:
    """Who adapts and who is scored, or why nobody is."""
    is_person = dict(zip(sequences.subjects, sequences.labelled))
    adapting = [is_person[name] for name in partition.train if name in is_person]
    parts = [(adapting.count(False), "tracks"), (adapting.count(True), "people")]
    lines = [f"Adapting on {' and '.join(f'{count:,} {kind}' for count, kind in parts if count)}, without labels."]
    if labelled:
        lines = [f"{lines[0][:-1]} but for {some(labelled)}, who are never scored."]
    scored = [name for name in partition.test if is_person.get(name)]
    if test:
        people = dict.fromkeys(subject for subject, is_labelled in zip(test.subjects, test.labelled) if is_labelled)
        if not people:
            raise GoudaError(f"--test-data needs a folder for each person. {test.describe().splitlines()[0]}")
        lines.append(f"Test data: {test.describe().splitlines()[0]}")
        scored = [name for name in people if name not in partition.train]
        if both := [name for name in people if name in partition.train]:
            lines.append(f"In both folders, and so not scored: {some(both)}.")

    if len(scored) > 1:
        few = " That is too few to tell whether adaptation helps." if len(scored) < ENOUGH_PEOPLE else ""
        return "\n".join([*lines, f"{len(scored):,} people are scored.{few}"])
    if scored:
        reason = f"only {scored[0]} is left for it, and it takes two people"
    else:
        reason = "no people are left for TEST_SET" if any(is_person.values()) else "the tracks have no labels"
    return "\n".join([*lines, f"So far none is scored, since {reason}."])


def _views(target: Target, sequences: Sequences, dataset: str) -> str | None:
    """None leaves it to the model's input. Numbers in the folders of an unknown data set are not trusted as angles."""
    if target.views:
        return target.views if target.views in SOURCES else str(Path(ViewSource(target.views).name).absolute())
    if default_source(dataset) != "folders":
        return None
    try:
        from_folders(sequences.names, dataset)
    except GoudaError:
        return "silhouettes"
    return "folders"


def _layout(sequences: Sequences) -> str | None:
    """The layout that was found, if naming it reads the folders in the same way."""
    return str(sequences.layout) if roles(sequences.names, sequences.layout) == sequences.roles else None


def _try_model(run_config: RunConfig, target: Target, opengait: Path | None) -> bool:
    """Refuse what `check` would refuse of the model. Returns whether that could be tried here."""
    try:
        encoder = open_model(run_config, ProcessGroup(), opengait)
    except NoCheckout:
        if opengait:
            raise
        return False
    sequences = run_config.read(target.root, target.layout)
    faults = []
    for index in range(min(len(sequences), TRIED)):
        try:
            sequence = sequences[index]
        except GoudaError as fault:
            faults.append(fault)
        else:
            encoder.probe(sequence)
            return True
    raise faults[0]


def _as_yaml(cfgs: dict[str, Any], block: dict[str, Any]) -> str:
    """The block has the chosen keys, and then every other setting as a comment that shows its default."""
    lines = []
    for name, section in cfgs.items():
        lines += ["", f"# {_COMMENTS[name]}"] if name in _COMMENTS else []
        lines.append(yaml.safe_dump({name: section}, sort_keys=False, allow_unicode=True).rstrip())

    places = parse(Locations, {key: value for key, value in block.items() if key in Locations.model_fields})
    settings = parse_settings({key: value for key, value in block.items() if key not in Locations.model_fields})
    values = {**places.model_dump(mode="json"), **settings.model_dump(mode="json")}
    fields = {**Locations.model_fields, **type(settings).model_fields}
    lines += ["", f"# The recipes are {', '.join(RECIPES)}. The comments below are this one's settings.", "gouda:"]
    for key in {**block, **values}:
        value = yaml.safe_dump([values[key]], default_flow_style=True, allow_unicode=True, width=10**6).strip()[1:-1]
        lines.append(f"  {'' if key in block else '# '}{key}: {value}  # {fields[key].description}")
    return "\n".join(lines[1:]) + "\n"
