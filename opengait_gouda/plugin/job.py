"""A config with a `gouda` block, resolved: which data, which source, which run folder."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

from ..body_shape.config import NovelViewBlock
from ..config import GoudaBlock, Settings, parse
from ..data.datasets import known_as
from ..data.index import scan
from ..data.partition import Partition, read_partition
from ..data.sequences import Sequences
from ..engine.run_folder import RunFolder
from ..errors import GoudaError, some
from ..views.sources import FROM_POSES, SOURCES, ViewSource, default_source
from .body_shape import NO_NOVEL_VIEWS, network_class
from .checkpoints import read_weights, with_class_count
from .config_file import locate, merged

GOUDA_LOSS = {"type": "GoudaLoss", "log_prefix": "gouda"}
_GREW_STAR = 2000


class Job:
    """Each part is worked out on first use, so that `gouda check` can try them one by one."""

    def __init__(self, cfgs: dict[str, Any], config: Path) -> None:
        self.written, self.config = cfgs, config.absolute()
        for section, keys in (("data_cfg", ("dataset_name", "dataset_root")), ("model_cfg", ("model",))):
            if not isinstance(cfgs.get(section), dict):
                raise GoudaError(
                    f"{config}: {section} must be one section of keys. A list of data sets cannot be adapted to."
                )
            for key in keys:
                if not isinstance(cfgs[section].get(key), str):
                    raise GoudaError(f"{config}: {section}.{key} is required, as text.")
        self.data = cfgs["data_cfg"]
        self.dataset: str = self.data["dataset_name"]
        self.model: str = cfgs["model_cfg"]["model"]

    @cached_property
    def block(self) -> GoudaBlock:
        return parse(GoudaBlock, self.written["gouda"])

    def valid_part(self) -> GoudaBlock:
        """The block's usable paths with default settings, so that a check can go on past a bad value."""
        given = self.written["gouda"] if isinstance(self.written["gouda"], dict) else {}
        paths = GoudaBlock.model_fields.keys() - Settings.model_fields.keys()
        usable = {key: given[key] for key in paths if isinstance(given.get(key), str)}
        return parse(GoudaBlock, {"source_checkpoint": "checkpoint", **usable})

    def network(self) -> Any:
        return network_class(self.written, self.config)

    @cached_property
    def root(self) -> Path:
        return locate(self.data["dataset_root"], self.config, "data_cfg.dataset_root")

    @cached_property
    def partition(self) -> Partition:
        """With none given, the data set's own: default.yaml would supply CASIA-B's, whatever the target."""
        star = self.dataset == "GREW*"
        name = known_as(self.dataset) or self.dataset
        path = self.data.get("dataset_partition") or f"datasets/{name}/{name}.json"
        partition = read_partition(locate(path, self.config, "data_cfg.dataset_partition"))
        return Partition(partition.train[:_GREW_STAR], partition.train[-_GREW_STAR:]) if star else partition

    @cached_property
    def source_path(self) -> Path:
        return locate(self.block.source_checkpoint, self.config, "gouda.source_checkpoint")

    @cached_property
    def source_weights(self) -> dict[str, Any]:
        return read_weights(self.source_path)

    @cached_property
    def source_dataset(self) -> str:
        """GaitGL has a second stem convolution if it was trained on OUMVLP or GREW."""
        given = self.block.source_dataset
        return known_as(given) or given or ("OUMVLP" if "conv3d.2.conv3d.weight" in self.source_weights else "CASIA-B")

    @cached_property
    def model_cfg(self) -> dict[str, Any]:
        by_source = self.written.get("model_cfg_by_source") or {}
        if by_source and self.block.source_dataset is None:
            raise GoudaError(f"gouda.source_dataset is required with model_cfg_by_source: one of {some(by_source)}.")
        model_cfg = merged(self.written["model_cfg"], by_source.get(self.source_dataset) or {})
        return with_class_count(model_cfg, self.source_weights)

    @cached_property
    def folder(self) -> RunFolder:
        name = f"gouda-{self.block.recipe}-{self.block.source_checkpoint.stem}"
        default = Path("output", self.dataset.replace("*", "-star"), self.model, name)
        return RunFolder((self.block.output or default).expanduser().absolute())

    @cached_property
    def views(self) -> ViewSource:
        name = self.block.views or default_source(self.dataset)
        if name not in SOURCES and (Path(name).suffix or "/" in name):
            name = str(locate(name, self.config, "gouda.views"))
        poses = (
            locate(self.block.poses, self.config, "gouda.poses") if self.block.poses and name in FROM_POSES else None
        )
        lifter = self.block.mhformer_checkpoint
        if lifter and "://" not in lifter:
            lifter = str(locate(lifter, self.config, "gouda.mhformer_checkpoint"))
        return ViewSource(name, self.root, self.dataset, poses, lifter)

    @cached_property
    def workers(self) -> int:
        workers = self.data.get("num_workers", 1)
        if not isinstance(workers, int) or not 0 <= workers <= 256:
            raise GoudaError(f"data_cfg.num_workers must be a whole number from 0 to 256, but is {workers!r}.")
        return workers

    @cached_property
    def cutting(self) -> bool:
        """Whether the model sees frames with their sides cut off. We apply that transform ourselves."""
        transform = (self.written.get("evaluator_cfg") or {}).get("transform") or [{"type": "BaseSilCuttingTransform"}]
        for kind in ("BaseSilCuttingTransform", "BaseSilTransform"):
            if transform == [{"type": kind}]:
                return kind == "BaseSilCuttingTransform"
        raise GoudaError(
            f"evaluator_cfg.transform is {transform}. Adaptation takes models with one input of silhouettes, "
            "under BaseSilCuttingTransform or BaseSilTransform with no options."
        )

    def sequences(self, train: bool, cache: bool) -> Sequences:
        subjects = self.partition.train if train else self.partition.test
        if not subjects:
            raise GoudaError(f"The partition has no subjects in {'TRAIN_SET' if train else 'TEST_SET'}.")
        in_use = self.data.get("data_in_use")
        if in_use is not None and not (isinstance(in_use, list) and all(isinstance(at, int) for at in in_use)):
            raise GoudaError(f"data_cfg.data_in_use must be a list such as [false, true], but is {in_use!r}.")
        entries, height = scan(self.root, subjects), self.block.frame_height
        if "novel_view" in self.written:
            novel = parse(NovelViewBlock, self.written["novel_view"], "novel_view")
            entries = [entry for entry in entries if novel.keeps(entry.name.rpartition("/")[2], train)]
            if not entries:
                raise GoudaError(NO_NOVEL_VIEWS)
        width = None if self.cutting else Sequences(entries[:1], height=height, data_in_use=in_use).stored(0).shape[2]
        return Sequences(entries, height=height, width=width, data_in_use=in_use, cache=cache)

    def opengait_cfgs(self, defaults: dict[str, Any], processes: int, float16: bool) -> dict[str, Any]:
        """The config that OpenGait gets. Whatever the source's config says about training is replaced."""
        written = {key: value for key, value in self.written.items() if value is not None}
        cfgs = merged(defaults, written)
        # OpenGait joins save_name onto its output tree, so an absolute one puts its logs in the run folder.
        engine = {"save_name": str(self.folder.path), "restore_hint": str(self.source_path)}
        trainer: dict[str, Any] = {
            "restore_hint": max(self.folder.iterations(), default=0) or engine["restore_hint"],
            "sampler": {"type": "GoudaSampler"},
            "transform": [],
            "with_test": False,
            "find_unused_parameters": True,
            "fix_BN": self.block.freeze_batch_norm,
            "sync_BN": not self.block.freeze_batch_norm,
            "enable_float16": float16 and self.block.precision == "auto" and cfgs["trainer_cfg"]["enable_float16"],
            # The checkpoint callback decides what is due, and the sampler ends the run.
            "save_iter": 1,
            "total_iter": 10**12,
        }
        sampler = {**cfgs["evaluator_cfg"]["sampler"], "batch_size": processes}
        return {
            **cfgs,
            "data_cfg": {
                **cfgs["data_cfg"],
                "test_dataset_name": self.data.get("test_dataset_name", self.dataset),
            },
            "model_cfg": self.model_cfg,
            "loss_cfg": dict(GOUDA_LOSS),
            "scheduler_cfg": {"scheduler": "MultiStepLR", "milestones": []},
            "trainer_cfg": {**cfgs["trainer_cfg"], **engine, **trainer},
            "evaluator_cfg": {**cfgs["evaluator_cfg"], **engine, "metric": "cos", "sampler": sampler},
        }
