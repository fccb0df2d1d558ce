"""Results that outlive an interruption: one line of JSON for each finished measurement."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, key: str) -> dict[str, Any] | None:
        lines = self.path.read_text().split("\n") if self.path.exists() else []
        return dict(json.loads(line) for line in lines if line.endswith("}]")).get(key)

    def ensure(self, key: str, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if (found := self.get(key)) is None:
            found = measure()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a") as stream:
                stream.write(json.dumps([key, found]) + "\n")
        return found
