"""The real data sets as folders, and the people of each on whom nothing was tuned."""

from __future__ import annotations

from pathlib import Path

from opengait_gouda.data.sequences import Sequences, open_sequences

FOLDERS = {"CASIA-B": "CASIA-B-pkl", "CASIA-C": "CASIA-C", "PsyMo": "PsyMo/silhouettes"}
FIRST_UNTUNED = {"CASIA-B": 75, "CASIA-C": 26, "PsyMo": 5}


def whole_set(data: Path, name: str) -> Sequences:
    return open_sequences(data / FOLDERS[name], cache=False)


def untuned(sequences: Sequences, name: str) -> list[int]:
    return [index for index, subject in enumerate(sequences.subjects) if int(subject) >= FIRST_UNTUNED[name]]


def nominal_view(name: str, sequence: str) -> int:
    """CASIA-C is filmed from the side, and PsyMo's walks are named id_camera_direction_run_variation."""
    if name == "PsyMo":
        _, camera, direction, *_ = sequence.split("_")
        return int(camera) + 180 * (direction == "0")
    return int(sequence[-3:]) if name == "CASIA-B" else 90
