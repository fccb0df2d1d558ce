"""The subclasses that give an OpenGait model a body-shape branch, or restrict it to some views."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..body_shape.branch import ShapeBranch, upgraded
from ..body_shape.config import BodyShapeBlock, NovelViewBlock
from ..body_shape.priors import read_priors, write_betas
from ..compute.ranks import ProcessGroup
from ..config import parse
from ..data.masks import HEIGHT, WIDTH
from ..data.names import plain_name
from ..errors import GoudaError
from .compat.devices import world
from .config_file import locate
from .network import encoder_for, model_class, refuse_missing_weights, renamed

NO_NOVEL_VIEWS = "novel_view leaves no sequence. It needs CASIA-B's view folders, 000 to 180."


def network_class(cfgs: dict[str, Any], config: Path) -> Any:
    """The configured model, with the branch if the config has its block."""
    refuse_missing_weights(cfgs["model_cfg"])
    model = model_class(cfgs["model_cfg"]["model"])
    if "body_shape" not in cfgs:
        return model
    return with_shape_branch(model, parse(BodyShapeBlock, cfgs["body_shape"], "body_shape"), config)


def with_shape_branch(base: Any, block: BodyShapeBlock, config: Path) -> type:
    if block.export and block.priors:
        priors = {(folder / block.priors.expanduser()).resolve() for folder in (Path(), config.parent)}
        if block.export.expanduser().resolve() in priors:
            raise GoudaError("body_shape.export would overwrite body_shape.priors. Name another file.")

    class Shaped(base):
        priors: dict[str, np.ndarray] | None = None

        def build_network(self, model_cfg: dict[str, Any]) -> None:
            super().build_network(model_cfg)
            backbone = encoder_for(self, super().forward, ProcessGroup(), "float32")
            channels = backbone.probe(np.zeros((1, HEIGHT, WIDTH), np.uint8)).shape[1]
            backbone.lay_out(channels_last=False)
            self.shape_branch = ShapeBranch(block, channels)

        def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
            return super().load_state_dict(upgraded(state_dict), *args, **kwargs)

        def get_loader(self, data_cfg: dict[str, Any], train: bool = True) -> Any:
            loader = super().get_loader(data_cfg, train)
            if train:
                self._learn_from(loader.dataset, data_cfg["dataset_name"])
            return loader

        def forward(self, inputs: Any) -> dict[str, Any]:
            (clips, *_), labels, kinds, views, lengths = inputs
            result = super().forward(inputs)
            shape = self.shape_branch(clips, None if lengths is None else lengths[0].tolist())
            for feature in (result["inference_feat"], result["training_feat"].get("triplet")):
                if feature:
                    feature["embeddings"] = self.shape_branch.joined(feature["embeddings"], shape)
            result["inference_feat"]["betas"] = self.shape_branch.betas(shape)
            if self.training and self.priors is not None:
                names = [
                    plain_name(f"{self.subjects[label]}/{kind}/{view}")
                    for label, kind, view in zip(labels.tolist(), kinds, views)
                ]
                known = [at for at, name in enumerate(names) if name in self.priors]
                priors = torch.from_numpy(np.array([self.priors[names[at]] for at in known], np.float32))
                loss = self.shape_branch.learn(shape[known], priors.to(shape.device), labels[known])
                result["training_feat"]["shape_distillation"] = block.weight * loss
            return result

        def inference(self, rank: int) -> Any:
            found = super().inference(rank)
            if export := block.export:
                names = ["/".join(info[:3]) for info in self.test_loader.dataset.seqs_info]
                world().on_first(lambda: write_betas(export.expanduser(), names, found["betas"]))
                self.msg_mgr.log_info(f"Inferred shapes are in {export}")
            return found

        def _learn_from(self, dataset: Any, name: str) -> None:
            """The collate function passes on no index, so a sequence is known by its label, type and view."""
            if block.priors is None:
                raise GoudaError("body_shape.priors is required for training. Testing needs none.")
            path = locate(block.priors, config, "body_shape.priors")
            found = read_priors(path, block.betas)
            names = [plain_name("/".join(info[:3]).removeprefix(f"{name}-")) for info in dataset.seqs_info]
            self.subjects = [label.removeprefix(f"{name}-") for label in dataset.label_set]
            self.priors = {sequence: found[sequence] for sequence in names if sequence in found}
            if len(self.priors) < 2:
                raise GoudaError(
                    f"body_shape.priors covers {len(self.priors)} training sequences. They are named like {names[0]}, "
                    f"and the priors like {next(iter(found), 'nothing')}."
                )
            table = torch.from_numpy(np.stack(list(self.priors.values())))
            self.shape_branch.mean.copy_(table.mean(0))
            self.shape_branch.spread.copy_(table.std(0).clamp(min=1e-3))
            self.msg_mgr.log_info(f"Shape priors cover {len(self.priors):,} of {len(names):,} training sequences.")

    return renamed(Shaped, base)


def keep_novel_views(block: NovelViewBlock) -> None:
    """Make OpenGait's data set leave out the other views."""
    data_set: Any = import_module("data.dataset").DataSet
    parse_all = data_set._DataSet__dataset_parser

    def parse_some(self: Any, data_cfg: dict[str, Any], training: bool) -> None:
        parse_all(self, data_cfg, training)
        self.seqs_info = [info for info in self.seqs_info if block.keeps(info[2], training)]
        if not self.seqs_info:
            raise GoudaError(NO_NOVEL_VIEWS)

    # On the class itself, which loader workers can unpickle where a local subclass would fail.
    data_set._DataSet__dataset_parser = parse_some
