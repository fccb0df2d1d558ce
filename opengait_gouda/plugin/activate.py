"""Switching the plugin on, at the moment when OpenGait imports its models."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from ..errors import GoudaError
from .hook import is_opengait

MODELS = "modeling.models"


def install() -> None:
    """Give OpenGait the plugin. Call it before `from modeling import models`; a second call does nothing.

    It imports neither torch nor OpenGait, and a config without our blocks runs as it does without the plugin.
    """
    models = sys.modules.get(MODELS)
    if models and not isinstance(models.__loader__, _ActivatingLoader):
        raise GoudaError('opengait_gouda.install() came too late. Call it before "from modeling import models".')
    if _ModelsFinder not in sys.meta_path:
        sys.meta_path.insert(0, _ModelsFinder)


class _ModelsFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name != MODELS or not any(map(is_opengait, path or ())):
            return None
        spec = PathFinder.find_spec(name, path)
        return spec and activating(spec)


def activating(spec: ModuleSpec) -> ModuleSpec:
    """The spec of `modeling.models`, made to switch the plugin on as it loads."""
    spec.loader = _ActivatingLoader(spec.name, str(spec.origin))
    return spec


class _ActivatingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        import_module("modeling.base_model")
        _skip_unimportable(module)
        super().exec_module(module)
        # These import torch and OpenGait, which `install` must not.
        from .compat.devices import bridge_devices
        from .compat.models import mend_models
        from .compat.shutdown import end_plainly
        from .registry import register

        bridge_devices()
        mend_models()
        end_plainly()
        register(module)


def _skip_unimportable(models: ModuleType) -> None:
    """OpenGait imports every model file, so a package that one model needs would stop them all."""
    folder = Path(str(models.__file__)).parent
    needs: dict[Path, str] = {}
    for found in iter_modules([str(folder)]):
        name = f"{models.__name__}.{found.name}"
        try:
            import_module(name)
        except ModuleNotFoundError as error:
            needs[folder / f"{found.name}.py"] = str(error.name).partition(".")[0]
            sys.modules[name] = ModuleType(name)

    def missing(model: str) -> Any:
        definition = re.compile(rf"^class {re.escape(model)}\b", re.MULTILINE)
        for file, package in needs.items():
            if file.is_file() and definition.search(file.read_text("utf-8")):
                raise GoudaError(f'OpenGait\'s model {model} needs the package "{package}". Install it.')
        raise AttributeError(f"module {models.__name__!r} has no attribute {model!r}")

    models.__dict__["__getattr__"] = missing
