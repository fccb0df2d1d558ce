"""Runs at every Python start, as the text of a .pth file. It imports nothing until OpenGait loads its models."""

import os
import sys

SIBLINGS = (
    "modeling/base_model.py",
    "modeling/loss_aggregator.py",
    "data/collate_fn.py",
    "utils/msg_manager.py",
)


class OpenGaitFinder:
    @staticmethod
    def find_spec(name: str, path: "list[str] | None" = None, target: object = None) -> object:
        if name != "modeling.models":
            return None
        from importlib.machinery import PathFinder
        from importlib.util import find_spec

        spec = PathFinder.find_spec(name, path)
        tree = os.path.join(spec.origin if spec and spec.origin else "", "..", "..", "..")
        # Other projects have modules of these names too.
        is_opengait = all(os.path.isfile(os.path.normpath(os.path.join(tree, file))) for file in SIBLINGS)
        if not (spec and is_opengait and find_spec("opengait_gouda")):
            return None
        from opengait_gouda.plugin.activate import activating

        return activating(spec)


if not any(getattr(finder, "__name__", "") == "OpenGaitFinder" for finder in sys.meta_path):
    sys.meta_path.insert(0, OpenGaitFinder)  # type: ignore[arg-type]
