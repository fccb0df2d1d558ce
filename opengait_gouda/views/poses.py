"""Finding and reading poses, in the forms that pose estimators and gait data sets ship."""

from __future__ import annotations

import csv
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data.index import MAX_DEPTH, listing, natural
from ..data.pickles import read_pickle
from ..errors import GoudaError, some
from ..files import MB, read_bytes

LIMIT = 4096 * MB
# Where COCO's 17 joints are among OpenPose's 18 and 25.
_TO_COCO = {
    17: list(range(17)),
    18: [0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10],
    25: [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11],
}
Reader = Callable[[], np.ndarray]


def find_poses(root: Path, three_d: bool) -> dict[str, Reader]:
    """A reader for each sequence under a folder, or in one GaitGraph CSV file."""
    found = dict(_csv_table(root) if root.is_file() else _folder(root, (), three_d))
    if not found:
        raise GoudaError(f"{root} holds no poses: no .pkl, .json or .txt file of joints lies below it.")
    return {name: partial(_checked, read, root / name) for name, read in found.items()}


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
    for now, people in enumerate(frames):
        people = [person for person in people if (person[:, 2] > 0).sum() >= 4]  # type: ignore[assignment]
        boxes = [_box(person) for person in people]
        recent = [(at, _box(tracks[at][-1])) for at in range(len(tracks)) if now - seen[at] <= 15]
        moves = sorted(
            (np.abs(box - last).sum() / max(box[2], last[2]), who, at)
            for who, box in enumerate(boxes)
            for at, last in recent
        )
        free = set(range(len(people)))
        for move, who, at in moves:
            # Crop coordinates jump about, so a person who is alone is never lost.
            if who in free and seen[at] != now and (move < 0.6 or len(moves) == 1):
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


def _folder(folder: Path, parts: tuple[str, ...], three_d: bool) -> Iterator[tuple[str, Reader]]:
    if len(parts) > MAX_DEPTH:
        raise GoudaError(f"{folder} lies over {MAX_DEPTH} folders deep. Does a link point back to its parent?")
    folders, files = listing(folder)
    for sub in folders:
        yield from _folder(folder / sub, (*parts, sub), three_d)
    if folders:
        return
    name = "/".join(parts) or folder.name
    pickles, jsons, texts = (
        [folder / f for f in files if f.lower().endswith(end)] for end in (".pkl", ".json", ".txt")
    )
    texts = [
        path for path in texts if any(map(str.isdigit, path.stem)) and ("2d" if three_d else "3d") not in path.stem
    ]
    if pickles and not parts:
        yield from ((path.stem, partial(read_pickle, path)) for path in pickles)
    elif pickles:
        yield name, partial(_one_pickle, pickles)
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


def _one_pickle(paths: list[Path]) -> np.ndarray:
    if len(paths) > 1:
        raise GoudaError(f"{paths[0].parent} holds {some([p.name for p in paths])}. Poses need a root of their own.")
    return read_pickle(paths[0])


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
    rows = (read_bytes(path, MB).decode("utf-8-sig").replace(",", " ").split() for path in paths)
    return np.array([row for row in rows if row], dtype=np.float64)


def _csv_table(path: Path) -> Iterator[tuple[str, Reader]]:
    """GaitGraph's rows: ./001-nm-01-090/<frame>.jpg and 51 numbers."""
    sequences = defaultdict(list)
    for row in csv.reader(read_bytes(path, LIMIT).decode("utf-8-sig", "replace").splitlines()[1:]):
        if any(row):
            folder, frame = os.path.split(row[0].removeprefix("./"))
            sequences[folder].append((natural(frame), ",".join(row[1:])))
    for folder, rows in sequences.items():
        if folder.count("-") < 2:
            raise GoudaError(f'{path}: "{folder}" is not subject-type-view, as in ./001-nm-01-090/000001.jpg.')
        name = "/".join(folder.replace("-", "/", 1).rsplit("-", 1))
        yield name, partial(_csv_rows, rows)


def _csv_rows(rows: list[tuple[Any, str]]) -> np.ndarray:
    return np.array([numbers.split(",") for _, numbers in sorted(rows)], dtype=np.float64)
