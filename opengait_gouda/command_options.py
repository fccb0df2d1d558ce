"""What a `gouda` command asks for beyond the config. It reaches main.py through the environment."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field

VARIABLE = "GOUDA_REQUEST"


@dataclass(frozen=True)
class CommandOptions:
    overrides: list[str] = field(default_factory=list)  # "gouda.lr=1e-4"
    folder: str | None = None  # Where the command was typed; its relative paths start there.
    protocol: str | None = None
    export: str | None = None
    replace: bool = False  # Whether the export, and the run's earlier scores, may be replaced.
    data: str | None = None  # Labelled people to score in place of the run's own test set.
    layout: str | None = None  # Of that folder.
    other_people: bool = False  # They are not those adapted on, though their names may be the same.
    iteration: int | None = None  # The checkpoint to score. OpenGait's own --iter cannot be 0.
    reply: str | None = None  # A file that takes the result as JSON.

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @staticmethod
    def received() -> CommandOptions:
        return CommandOptions(**json.loads(os.environ.get(VARIABLE, "{}")))
