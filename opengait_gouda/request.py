"""What a `gouda` command asks of the OpenGait process that it starts, beyond the config."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field

VARIABLE = "GOUDA_REQUEST"


@dataclass(frozen=True)
class Request:
    overrides: list[str] = field(default_factory=list)  # "gouda.lr=1e-4"
    folder: str | None = None  # Where the command was typed; its relative paths start there.
    protocol: str | None = None
    export: str | None = None
    replace: bool = False  # Whether the export, and the run's earlier scores, may be replaced.
    reply: str | None = None  # A file that takes the result as JSON.

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @staticmethod
    def received() -> Request:
        return Request(**json.loads(os.environ.get(VARIABLE, "{}")))
