"""Runs at every Python start, as the text of a .pth file. It imports nothing until OpenGait loads its models."""

import os
import sys

# Other projects have a package named "modeling" too, but not all of these files.
LANDMARKS = (
    "modeling/base_model.py",
    "modeling/loss_aggregator.py",
    "data/collate_fn.py",
    "utils/msg_manager.py",
)


def is_opengait(modeling: str) -> bool:
    """Whether this folder is OpenGait's package `modeling`."""
    tree = os.path.dirname(modeling)
    return all(os.path.isfile(os.path.join(tree, file)) for file in LANDMARKS)


class StartUpHook:
    """Finds no module itself. It calls `install` just before OpenGait's package `modeling` is imported."""

    @staticmethod
    def find_spec(name: str, path: "list[str] | None" = None, target: object = None) -> None:
        if name != "modeling":
            return
        from importlib.machinery import PathFinder
        from importlib.util import find_spec

        spec = PathFinder.find_spec(name, path)
        folders = (spec and spec.submodule_search_locations) or ()
        if any(map(is_opengait, folders)) and find_spec("opengait_gouda"):
            import opengait_gouda

            opengait_gouda.install()


def is_hooked() -> bool:
    return any(getattr(finder, "__name__", "") == StartUpHook.__name__ for finder in sys.meta_path)


if __name__ == "opengait_gouda_hook" and not is_hooked():  # The name under which the .pth file runs this text.
    sys.meta_path.insert(0, StartUpHook)  # type: ignore[arg-type]
