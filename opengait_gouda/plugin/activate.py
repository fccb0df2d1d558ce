"""What happens when OpenGait imports its models."""

from __future__ import annotations

import re
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from ..errors import GoudaError
from .compat.devices import bridge_devices
from .compat.shutdown import end_plainly


def activating(spec: ModuleSpec) -> ModuleSpec:
    """The spec of `modeling.models`, made to switch the plugin on as it loads."""
    spec.loader = _Loader(spec.name, str(spec.origin))
    return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        import_module("modeling.base_model")
        _skip_unimportable(module)
        super().exec_module(module)
        bridge_devices()
        end_plainly()
        # These import OpenGait, which is only now on the path.
        from .registry import register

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
        for file, package in needs.items():
            if file.is_file() and re.search(rf"^class {re.escape(model)}\b", file.read_text("utf-8"), re.MULTILINE):
                raise GoudaError(f'OpenGait\'s model {model} needs the package "{package}". Install it.')
        raise AttributeError(f"module {models.__name__!r} has no attribute {model!r}")

    models.__dict__["__getattr__"] = missing
