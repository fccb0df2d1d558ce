"""Earlier releases, taken from the repository's history, to compare with."""

from __future__ import annotations

import importlib.util
import io
import subprocess
import sys
import tarfile
from pathlib import Path
from types import ModuleType

COMMITS = {"0.1.0": "29fb27f", "0.2.0": "1247c0a"}


def release(version: str, scratch: Path) -> ModuleType:
    """The package as it was, unpacked under `scratch` and imported under another name."""
    name = f"opengait_gouda_{COMMITS[version]}"
    if name not in sys.modules:
        command = ["git", "archive", f"{COMMITS[version]}:opengait_gouda"]
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch / name)
        spec = importlib.util.spec_from_file_location(name, scratch / name / "__init__.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
