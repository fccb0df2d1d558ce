"""A config with a `gouda` block, resolved: which source, which data, which run folder."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ..body_shape.config import NovelViewBlock
from ..compute.ranks import ProcessGroup
from ..config import Locations, Settings, parse
from ..data.datasets import known_as
from ..data.masks import HEIGHT
from ..data.partition import Partition, read_partition
from ..data.sequences import Sequences, open_sequences
from ..engine.encoder import Encoder
from ..engine.migrations import FORMAT
from ..engine.run_folder import RunFolder
from ..errors import GoudaError, some
from ..models.bundled import GAIT_NETWORKS
from ..recipes import RECIPES, parse_block
from ..views.sources import SOURCES, ViewSource, default_source, needs_poses
from .body_shape import NO_NOVEL_VIEWS, network_class
from .checkpoints import read_weights, with_class_count
from .config_file import locate, merged
from .host_config import whole_block
from .inputs import Inputs
from .samples import ViewsFromMasksBeside

_GREW_STAR = 2000  # The paper's GREW*: this many of GREW's training subjects adapt, and as many are scored.
_MOST_WORKERS = 256


class RunConfig:
    """Each part is worked out on first use, so that `gouda check` can try them one by one.

    Sequences are read for the model that `encoder` was given; before that, as the bundled model takes them.
    """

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
        self.bundled = self.model in GAIT_NETWORKS and "body_shape" not in cfgs
        self.inputs: Inputs | None = None

    @cached_property
    def block(self) -> tuple[Settings, Locations]:
        values = whole_block(self.written)
        if "recipe" not in values and (earlier := self._recipe_of_earlier_release(values)):
            values["recipe"] = earlier
        return parse_block(values)

    @property
    def settings(self) -> Settings:
        return self.block[0]

    @property
    def locations(self) -> Locations:
        return self.block[1]

    @cached_property
    def folder(self) -> RunFolder:
        if self.locations.output:
            return RunFolder(self.locations.output.expanduser().absolute())
        return RunFolder(self._default_folder(self.settings.recipe, self.locations.source_checkpoint))

    def _default_folder(self, recipe: str, source: Path) -> Path:
        return Path(
            "output", self.dataset.replace("*", "-star"), self.model, f"gouda-{recipe}-{source.stem}"
        ).absolute()

    def _recipe_of_earlier_release(self, values: dict[str, Any]) -> str | None:
        """The default recipe has changed. A config that names none still means the run that it made before that."""
        source, output = Path(str(values.get("source_checkpoint"))), values.get("output")
        places = (
            [Path(str(output)).expanduser()] if output else [self._default_folder(name, source) for name in RECIPES]
        )
        for identity in (RunFolder(place).identity() for place in places):
            if identity.get("format", FORMAT) < FORMAT and not identity["retired"]:
                return identity["recipe"]
        return None

    # The source.

    @cached_property
    def model_class(self) -> Any:
        return network_class(self.written, self.config)

    @cached_property
    def source_path(self) -> Path:
        return locate(self.locations.source_checkpoint, self.config, "gouda.source_checkpoint")

    @cached_property
    def source_weights(self) -> dict[str, Any]:
        return read_weights(self.source_path)

    @cached_property
    def source_dataset(self) -> str:
        """GaitGL has a second stem convolution if it was trained on OUMVLP or GREW."""
        if given := self.locations.source_dataset:
            return known_as(given) or given
        return "OUMVLP" if "conv3d.2.conv3d.weight" in self.source_weights else "CASIA-B"

    @cached_property
    def model_cfg(self) -> dict[str, Any]:
        by_source = self.written.get("model_cfg_by_source") or {}
        if by_source and self.locations.source_dataset is None:
            raise GoudaError(f"gouda.source_dataset is required with model_cfg_by_source: one of {some(by_source)}.")
        model_cfg = merged(self.written["model_cfg"], by_source.get(self.source_dataset) or {})
        return with_class_count(model_cfg, self.source_weights)

    def encoder(self, model: Any, group: ProcessGroup, precision: str) -> Encoder:
        """For an instance of `model_class` that is on the group's device."""
        self.inputs = Inputs(model, self.model_class, self.written)
        return Encoder(model, group, self.inputs.forward, precision, self.workers, self.inputs.collate)

    # The target.

    @cached_property
    def root(self) -> Path:
        return locate(self.data["dataset_root"], self.config, "data_cfg.dataset_root")

    @property
    def default_partition(self) -> str:
        """The data set's own: default.yaml would supply CASIA-B's, whatever the target."""
        name = known_as(self.dataset) or self.dataset
        return f"datasets/{name}/{name}.json"

    @cached_property
    def partition(self) -> Partition:
        path = self.data.get("dataset_partition") or self.default_partition
        partition = read_partition(locate(path, self.config, "data_cfg.dataset_partition"))
        if self.dataset == "GREW*":
            return Partition(partition.train[:_GREW_STAR], partition.train[-_GREW_STAR:])
        return partition

    @cached_property
    def workers(self) -> int:
        workers = self.data.get("num_workers", 1)
        if not isinstance(workers, int) or not 0 <= workers <= _MOST_WORKERS:
            raise GoudaError(f"data_cfg.num_workers must be a whole number up to {_MOST_WORKERS}, but is {workers!r}.")
        return workers

    @cached_property
    def data_in_use(self) -> list[int] | None:
        in_use = self.data.get("data_in_use")
        if in_use is not None and not (isinstance(in_use, list) and all(isinstance(at, int) for at in in_use)):
            raise GoudaError(f"data_cfg.data_in_use must be a list such as [false, true], but is {in_use!r}.")
        return in_use

    @property
    def views(self) -> ViewSource:
        """A model that takes no silhouettes gets its views from its own keypoints, or else from masks beside it."""
        locations, example = self.locations, self.inputs and self.inputs.example
        name = locations.views or default_source(self.dataset)
        if name == "silhouettes" and example and example.silhouettes is None:
            if locations.views or not example.has_poses:
                return ViewsFromMasksBeside(name, self.root, self.dataset)
            name = "keypoints"
        if name not in SOURCES and (Path(name).suffix or "/" in name):
            name = str(locate(name, self.config, "gouda.views"))
        poses, in_use = None, None
        if needs_poses(name) and locations.poses:
            poses = locate(locations.poses, self.config, "gouda.poses")
        elif needs_poses(name):
            poses, in_use = self.root, self.data_in_use if example and example.has_poses else None
        lifter = locations.mhformer_checkpoint
        if lifter and "://" not in lifter:
            lifter = str(locate(lifter, self.config, "gouda.mhformer_checkpoint"))
        return ViewSource(name, self.root, self.dataset, poses, lifter, in_use)

    def sequences(self, train: bool, cache: bool = True) -> Sequences:
        """Those that adapt, or those that are scored."""
        if not train and self.locations.test_data:
            return self.read(locate(self.locations.test_data, self.config, "gouda.test_data"), cache=cache)
        subjects = self.partition.train if train else self.partition.test
        if train and not subjects:
            raise GoudaError("The partition's TRAIN_SET is empty. List the subjects or tracks to adapt on in it.")
        if not subjects:
            raise GoudaError(
                "The partition's TEST_SET is empty, so there is nobody to score. List people in it that the run did "
                "not adapt on, or name a folder of labelled people in gouda.test_data."
            )
        found = open_sequences(self.root, subjects, self.locations.layout, data_in_use=self.data_in_use, cache=cache)
        if "novel_view" in self.written:
            novel = parse(NovelViewBlock, self.written["novel_view"], "novel_view")
            kept = [at for at, name in enumerate(found.names) if novel.keeps(name.rpartition("/")[2], train)]
            if not kept:
                raise GoudaError(NO_NOVEL_VIEWS)
            found = found.select(kept)
        return self._for_model(found)

    def read(self, source: str | Path | Sequence[Any], layout: str | None = None, cache: bool = True) -> Sequences:
        """Any other folder, or sequences in memory, as this model takes them."""
        if isinstance(source, (str, Path)):
            return self._for_model(open_sequences(source, None, layout, data_in_use=self.data_in_use, cache=cache))
        return self._for_model(Sequences(source, cache=cache))

    def settings_for(self, sequences: Sequences) -> Settings:
        """With the height at which these are read, which the run then keeps."""
        return self.settings.model_copy(update={"frame_height": sequences.height})

    def describe_input(self, sequences: Sequences) -> str:
        if self.inputs and self.inputs.example:
            shapes = " and ".join(str(["t", *array.shape[1:]]).replace("'", "") for array in self.inputs.example.arrays)
            return f"The model is fed {shapes} as stored, through its config's transforms."
        return (
            f"The model is fed silhouettes of {sequences.height} x {sequences.width} pixels. "
            "If it was trained at another height, set gouda.frame_height."
        )

    def _for_model(self, found: Sequences) -> Sequences:
        given = "frame_height" in self.settings.model_fields_set
        height = self.settings.frame_height if given else self.folder.identity().get("frame_height")
        if self.inputs is None or self.bundled:
            found.height = height or HEIGHT
            found.width = Sequences([], height=found.height).width
            return found
        return self.inputs.prepared(found, height)
