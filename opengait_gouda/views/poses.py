"""Finding and reading poses, in the forms that pose estimators and gait data sets ship."""

from __future__ import annotations

import csv
import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data.index import ARRAYS, MAX_DEPTH, Entry, listing
from ..data.names import natural, plain_name, readable
from ..data.readers import files_in_use, read_stored
from ..data.tables import read_text
from ..errors import GoudaError, some
from ..files import MB, read_bytes

LIMIT = 4096 * MB
MAX_UNSEEN = 15  # Frames for which a person may be missed and still be followed: about half a second.
MAX_MOVE = 0.6  # Between two sightings of one person, in body sizes.
MIN_JOINTS = 4
_CSV_NUMBERS = 17 * 3
_LOGGER = logging.getLogger("opengait_gouda")
# Where COCO's 17 joints are among OpenPose's 18 and 25.
_TO_COCO = {
    17: list(range(17)),
    18: [0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10],
    25: [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11],
}
Reader = Callable[[], np.ndarray]


def find_poses(root: Path, three_d: bool, data_in_use: Sequence[int] | None = None) -> dict[str, Reader]:
    """A reader for each sequence under a folder, or in one GaitGraph CSV file."""
    found = dict(_csv_table(root) if root.is_file() else _folder(root, (), three_d, data_in_use))
    if not found:
        raise GoudaError(f"{root} holds no poses: no .pkl, .npy, .json or .txt file of joints lies below it.")
    return {readable(name): partial(_checked, read, root / name) for name, read in found.items()}


def per_joint(stored: np.ndarray) -> np.ndarray:
    """[t, joint, 3] from rows of numbers, which may begin with the image's two sizes."""
    if stored.ndim == 2 and stored.shape[1] % 3 != 1:
        return stored[:, stored.shape[1] % 3 :].reshape(len(stored), -1, 3)
    return stored


def as_coco(stored: np.ndarray) -> np.ndarray:
    """[t, 17, 3]: x, y and confidence in COCO's order."""
    joints = per_joint(stored)
    if joints.ndim != 3 or joints.shape[1] not in _TO_COCO or joints.shape[2] not in (2, 3):
        raise ValueError(f"it holds {list(stored.shape)}, not 17, 18 or 25 keypoints a frame")
    if joints.shape[2] == 2:
        joints = np.concatenate([joints, np.ones_like(joints[..., :1])], axis=-1)
    return joints[:, _TO_COCO[joints.shape[1]]]


def follow(frames: list[np.ndarray]) -> np.ndarray:
    """One person's joints, from frames of [people, joint, 3]: the one who is largest for longest and moves."""
    tracks: list[list[np.ndarray]] = []
    seen: list[int] = []
    for now, detected in enumerate(frames):
        people = [person for person in detected if (person[:, 2] > 0).sum() >= MIN_JOINTS]
        boxes = [_box(person) for person in people]
        recent = [(at, _box(tracks[at][-1])) for at in range(len(tracks)) if now - seen[at] <= MAX_UNSEEN]
        moves = sorted(
            (np.abs(box - last).sum() / max(box[2], last[2]), who, at)
            for who, box in enumerate(boxes)
            for at, last in recent
        )
        free = set(range(len(people)))
        for move, who, at in moves:
            # Crop coordinates jump about, so a person who is alone is never lost.
            if who in free and seen[at] != now and (move < MAX_MOVE or len(moves) == 1):
                tracks[at].append(people[who])
                seen[at] = now
                free.remove(who)
        tracks += [[people[who]] for who in sorted(free)]
        seen += [now] * len(free)
    return max(map(np.array, tracks), key=_prominence, default=np.zeros((0, 17, 3)))


def _box(person: np.ndarray) -> np.ndarray:
    """Centre and size."""
    points = person[person[:, 2] > 0, :2]
    return np.append(points.mean(0), np.ptp(points, axis=0).max() + 1e-6)


def _prominence(track: np.ndarray) -> float:
    """Confidence times size times motion. Motion counts up to that of a walk, so that a poster never wins."""
    size = np.median([_box(person)[2] for person in track])
    motion = np.median(np.abs(track[..., :2] - np.median(track[..., :2], axis=0)).mean((1, 2))) / size
    return float(track[..., 2].mean(1).sum() * size * min(0.01 + motion, 0.05))


def _checked(read: Reader, where: Path) -> np.ndarray:
    try:
        return np.asarray(read(), dtype=np.float64)
    except GoudaError:
        raise
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise GoudaError(f"{where} is not a sequence of poses: {error!r}.") from error


def _folder(
    folder: Path, parts: tuple[str, ...], three_d: bool, data_in_use: Sequence[int] | None
) -> Iterator[tuple[str, Reader]]:
    if len(parts) > MAX_DEPTH:
        raise GoudaError(f"{folder} lies over {MAX_DEPTH} folders deep. Does a link point back to its parent?")
    folders, files = listing(folder)
    for sub in folders:
        yield from _folder(folder / sub, (*parts, sub), three_d, data_in_use)

    def ending(*suffixes: str) -> list[Path]:
        return [folder / file for file in files if file.lower().endswith(suffixes)]

    arrays = ending(".pkl") or ending(*ARRAYS)
    if not parts:
        yield from ((path.stem, partial(_pose_array, [path], three_d, None)) for path in arrays)
    if folders or (arrays and not parts):
        return
    name = "/".join(parts) or folder.name
    jsons = ending(".json")
    other_kind = "2d" if three_d else "3d"
    texts = [path for path in ending(".txt") if any(map(str.isdigit, path.stem)) and other_kind not in path.stem]
    if arrays:
        yield name, partial(_pose_array, sorted(arrays), three_d, data_in_use)
    elif jsons and isinstance(_json(jsons[0]), dict):
        yield name, partial(_openpose, jsons)
    elif jsons:
        for path in jsons:
            own = name if path.name == "alphapose-results.json" else "/".join((*parts, path.stem))
            yield own, partial(_alphapose, path)
    elif texts:
        yield name, partial(_text_frames, texts)


def _json(path: Path) -> Any:
    content = read_bytes(path, LIMIT)
    try:
        return json.loads(content)
    except ValueError as error:
        raise GoudaError(f"{path} is not valid JSON: {error}.") from error


def _pose_array(paths: list[Path], three_d: bool, data_in_use: Sequence[int] | None) -> np.ndarray:
    """The one array of poses among a folder's files, which may hold its masks too."""
    found = [(path, array) for path in paths for array in _arrays(path)]
    if len(found) > 1:
        found = [(path, array) for path, array in found if _holds_poses(array, three_d)]
    if len(found) > 1 and data_in_use is not None:
        entry = Entry("", str(paths[0].parent), tuple(path.name for path in paths))
        found = [(path, array) for path, array in found if path in files_in_use(entry, data_in_use)]
    if len(found) != 1:
        raise GoudaError(
            f"{paths[0].parent} holds {some([path.name for path in paths])}, and not exactly one array of "
            f"{'3D poses' if three_d else 'keypoints'}. Pick one with data_in_use, or give poses a root of their own."
        )
    return found[0][1]


def _arrays(path: Path) -> list[Any]:
    stored = read_stored(path)
    return list(stored.values()) if isinstance(stored, dict) else [stored]


def _holds_poses(stored: Any, three_d: bool) -> bool:
    """Keypoints end in a confidence, which 3D joints and SMPL's numbers do not."""
    array = np.asarray(stored)
    if array.ndim == 2 and array.shape[1] in (72, 85):
        return three_d
    joints = per_joint(array)
    if joints.ndim != 3 or joints.shape[2] not in (2, 3) or not joints.size:
        return False
    flat = joints.shape[2] == 2 or np.nanmin(joints[..., 2]) >= 0
    return bool(flat != three_d)


def _alphapose(path: Path) -> np.ndarray:
    frames = defaultdict(list)
    for detection in _json(path):
        frames[str(detection["image_id"])].append(np.reshape(detection["keypoints"], (-1, 3)))
    return follow([np.array(frames[name]) for name in sorted(frames, key=natural)])


def _openpose(paths: list[Path]) -> np.ndarray:
    return follow(
        [np.array([np.reshape(p["pose_keypoints_2d"], (-1, 3)) for p in _json(path)["people"]]) for path in paths]
    )


def _text_frames(paths: list[Path]) -> np.ndarray:
    rows = (read_text(path, MB).read().replace(",", " ").split() for path in paths)
    return np.array([row for row in rows if row], dtype=np.float64)


def _csv_table(path: Path) -> Iterator[tuple[str, Reader]]:
    """GaitGraph's rows: ./001-nm-01-090/<frame>.jpg and 51 numbers."""
    sequences = defaultdict(list)
    skipped = []
    lines = read_text(path, LIMIT)
    for line, row in enumerate(csv.reader(lines), 1):
        numbers = _numbers(row[1:])
        if numbers is not None and "/" in plain_name(row[0]):
            folder, frame = os.path.split(plain_name(row[0]))
            sequences[folder].append((natural(frame), numbers))
        elif any(row) and line > 1:
            skipped.append(line)
    if not sequences:
        raise GoudaError(f"{path} has no row of a frame's path and {_CSV_NUMBERS} numbers, separated by commas.")
    if skipped:
        _LOGGER.warning("%s: rows skipped for lack of numbers: %d (lines %s).", path, len(skipped), some(skipped))
    for folder, rows in sequences.items():
        if folder.count("-") < 2:
            raise GoudaError(f'{path}: "{folder}" is not subject-type-view, as in ./001-nm-01-090/000001.jpg.')
        name = "/".join(folder.replace("-", "/", 1).rsplit("-", 1))
        yield name, partial(_in_order, rows)


def _numbers(cells: list[str]) -> np.ndarray | None:
    try:
        numbers = np.array([cell for cell in cells if cell.strip()], dtype=np.float64)
    except ValueError:
        return None
    return numbers if len(numbers) == _CSV_NUMBERS else None


def _in_order(rows: list[tuple[Any, np.ndarray]]) -> np.ndarray:
    return np.array([numbers for _, numbers in sorted(rows, key=lambda row: row[0])])
