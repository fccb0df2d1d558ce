"""How what earlier releases stored is read today. The files themselves are left as they are.

Format 1 is release 0.1.0's, and format 2 is 0.2.0's.
"""

from __future__ import annotations

from typing import Any

FORMAT = 3


def migrate_identity(stored: dict[str, Any]) -> dict[str, Any]:
    """run.json. Before format 3 every track was used, and `fast` was another method, whose runs cannot go on."""
    if stored["format"] >= 3:
        return stored
    return {**stored, "judge_tracks": False, "retired": stored.get("recipe") == "fast"}


def migrate_summary(stored: dict[str, Any]) -> dict[str, Any]:
    return {"losses_found": [], **stored, "target": {"bad_tracks": 0, **stored["target"]}}


def migrate_state(stored: dict[str, Any], selected: int) -> dict[str, Any]:
    """A state to resume from. Earlier checks lack today's scores, so the models that it kept are validated again."""
    if stored["format"] >= 3:
        return stored
    ends = stored["stage_ends"]
    stages = [
        {"mined": mined, "solved": False, "start": start, "end": end}
        for mined, start, end in zip(stored["mined"], [0, *ends], ends)
    ]
    selected = min(selected, stored["iteration"])
    return {**stored, "stages": stages, "unvalidated": {selected: stored["best"]} if selected else {}}


def migrate_evidence(stored: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, a subject was always the first folder of a sequence's name."""
    if stored["format"] >= 3:
        return stored
    return {**stored, "subjects": [name.partition("/")[0] for name in stored["names"]]}
