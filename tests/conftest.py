import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from opengait_gouda.compute.devices import keep_freed_memory

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
keep_freed_memory()  # As the commands do. Fresh pages for every feature map can cost more than the arithmetic.


@pytest.fixture(scope="session")
def opengait():
    root = Path(os.environ.get("OPENGAIT_ROOT", "~/OpenGait")).expanduser()
    if not (root / "opengait/main.py").is_file():
        pytest.skip(f"no OpenGait checkout at {root}")
    return root


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the figures takes longer than a small run."""
    monkeypatch.setattr("opengait_gouda.driver.publish", lambda *arguments: None)
