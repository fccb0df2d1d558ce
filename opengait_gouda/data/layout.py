"""What a sequence's folders mean: which level is the person, the camera and the track."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import GoudaError, nearest, some
from .names import plain_name

PERSON, CAMERA, TRACK, OTHER = "person", "camera", "track", "other"
# The words of the setting `layout`, and the role that each stands for.
WORDS = {
    **dict.fromkeys((PERSON, "subject", "identity", "id"), PERSON),
    **dict.fromkeys((CAMERA, "cam", "view"), CAMERA),
    **dict.fromkeys((TRACK, "sequence", "walk", "take"), TRACK),
    **dict.fromkeys((OTHER, "video", "type", "condition", "day", "date", "session", "undefined", "*", "_"), OTHER),
}


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_CAMERA = _pattern(r"(?<![a-z])(cam(era|id)?|cctv|channel|view)[ _-]?(\d+|[a-z]\b)|^cam(era)?[ _-].+")
_VIDEO = _pattern(r"^(video|vid|clip|recording)[ _-]?\d+|\.(mp4|avi|mov|mkv)$")
_TRACK = _pattern(r"^(track|tracklet|trk)[ _-]?(id)?[ _-]?\d+")
_NO_CAMERA = _pattern(
    r"^(walk|take|run|seq|sequence|trial|pass|session|day)[ _-]?\d"  # Repeats of a walk.
    r"|^(nm|bg|cl|f[nqsb])[ _-]?\d*$"  # CASIA's conditions.
    r"|^(masks?|sils?|silhouettes?|frames|images|rgb)$"  # Forms of one walk.
    r"|^(mon|tues|wednes|thurs|fri|satur|sun)day$|^\d{4}-\d\d-\d\d"
)
_UNLABELLED = _pattern(r"^_*(unlabell?ed|unknown|unsorted|tracks)([ _-].*)?$")
_FILLER = "undefined"  # OpenGait's tracking demo writes video/track/undefined.


@dataclass(frozen=True)
class Layout:
    """The role of each folder level, from the top. Deeper levels belong to the track."""

    levels: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Layout:
        words = plain_name(str(text)).lower().strip("/").split("/")
        for word in words:
            if word not in WORDS:
                raise GoudaError(
                    f'layout: "{word}" in "{text}" is not person, camera, track or other. Name each folder level '
                    f'from the top, as in person/camera/track. Did you mean "{nearest(word, WORDS)}"?'
                )
        levels = tuple(WORDS[word] for word in words)
        if levels.count(PERSON) > 1 or levels.count(CAMERA) > 1:
            raise GoudaError(f'layout: "{text}" names the person or the camera twice. Call one of the levels "other".')
        return cls(levels)

    def __str__(self) -> str:
        return "/".join(self.levels)

    def folder(self, role: str, path: Sequence[str]) -> str | None:
        """The folder of this path that has the role."""
        return dict(zip(self.levels, path)).get(role)


@dataclass(frozen=True)
class Roles:
    """What a layout makes of each sequence."""

    layout: Layout
    subjects: list[str]  # The person, or the track itself where it is unlabelled.
    labelled: list[bool]
    cameras: list[str] | None  # An empty name stands for an unlabelled track outside the camera folders.


def roles(names: Sequence[str], layout: Layout | str | None = None) -> Roles:
    """The subject and camera of each sequence. With no layout, the likeliest one is taken."""
    paths = [plain_name(name).split("/") for name in names]
    if isinstance(layout, str):
        layout = Layout.parse(layout)
    loose = _loose_tracks(paths)
    if layout is None:
        layout = _infer([path for path, is_loose in zip(paths, loose) if not is_loose])
    elif layout.levels == (PERSON,):  # One walk for each person, as in a small gallery.
        loose = [False] * len(paths)
    elif layout.levels[0] != PERSON:
        loose = [len(path) == 1 for path in paths]
    _check_depth(layout, paths)

    people = [None if is_loose else layout.folder(PERSON, path) for path, is_loose in zip(paths, loose)]
    subjects = [person or _track(layout, path) for person, path in zip(people, paths)]
    seen_by = ["" if is_loose else _camera(layout.folder(CAMERA, path) or "") for path, is_loose in zip(paths, loose)]
    return Roles(layout, subjects, [person is not None for person in people], seen_by if any(seen_by) else None)


def describe(names: Sequence[str], found: Roles) -> str:
    """What the folders were taken to mean, with an example, and how to correct it."""
    layout = found.layout
    people = {subject for subject, labelled in zip(found.subjects, found.labelled) if labelled}
    tracks = {subject for subject, labelled in zip(found.subjects, found.labelled) if not labelled}
    example = names[found.labelled.index(True) if people else 0]
    meanings = [f'"{folder}" is the {role}' for role, folder in zip(layout.levels, example.split("/")) if role != OTHER]
    cameras = sorted(set(found.cameras or ()) - {""})
    counts = [
        f"People: {len(people):,}." if people else "No folder is taken for a person, so nothing can be scored.",
        f"Unlabelled tracks: {len(tracks):,}, such as {min(tracks)}." if tracks else "",
        f"Cameras: {some(cameras, 4)}." if cameras else "Cameras are not known.",
    ]
    other = "camera/track" if people else "person/camera/track"
    return (
        f"Folders are read as {layout}. In {example}, {', '.join(meanings) or 'the whole path is the track'}.\n"
        f"{' '.join(filter(None, counts))}\n"
        f'If that is wrong, name the levels in the setting layout, as in "layout: {other}".'
    )


def _loose_tracks(paths: list[list[str]]) -> list[bool]:
    """Sequences whose top folder is no person: it is a heap of tracks, or one track like most of its neighbours."""
    sizes = Counter(path[0] for path in paths)
    mostly_single = sum(size == 1 for size in sizes.values()) > max(len(sizes) / 2, 1)

    def is_track(path: list[str]) -> bool:
        if len(path) == 1 or _UNLABELLED.search(path[0]) or _TRACK.search(path[0]):
            return True
        # One walk below a name is still a person's, as in a gallery. Below a number, it is a tracker's.
        return mostly_single and sizes[path[0]] == 1 and set(path[1:]) <= {_FILLER, "masks", "frames", path[0]}

    return [is_track(path) for path in paths]


def _infer(paths: list[list[str]]) -> Layout:
    if not paths:
        return Layout((TRACK,))
    depth = Counter(map(len, paths)).most_common(1)[0][0]
    columns = list(zip(*(path for path in paths if len(path) == depth)))
    levels = [OTHER] * depth
    if _mostly(_CAMERA, columns[0]):
        levels[0] = CAMERA
        if _names_people(columns[0], columns[1]):
            levels[1] = PERSON
    elif depth == 3 and set(columns[2]) == {_FILLER} and not _mostly(_NO_CAMERA, columns[1]):
        return Layout((OTHER, TRACK))
    elif not _mostly(_VIDEO, columns[0]):
        levels[0] = PERSON
        if (camera := _camera_level(columns)) is not None:
            levels[camera] = CAMERA
    if set(columns[-1]) == {_FILLER} and depth > 2:
        levels.pop()
    if levels[-1] == OTHER:
        levels[-1] = TRACK
    return Layout(tuple(levels))


def _camera_level(columns: list[tuple[str, ...]]) -> int | None:
    """The level that is called a camera; or else one whose few names recur from person to person."""
    below = range(1, len(columns))
    for level in below:
        if _mostly(_CAMERA, columns[level]):
            return level
    candidates = [
        level
        for level in below
        if _recurs(columns[0], columns[level])
        and not any(_mostly(pattern, columns[level]) for pattern in (_NO_CAMERA, _TRACK, _VIDEO))
    ]
    # Folders that count 1, 2, 3 are more often takes. Between equals, OpenGait's view is the innermost.
    return max(candidates, key=lambda level: (not _counts_up(columns[level]), level), default=None)


def _recurs(parents: Sequence[str], folders: Sequence[str]) -> bool:
    """Whether there are several names, each of which on average lies below two parents or more."""
    distinct = len(set(folders))
    return distinct > 1 and len(set(zip(parents, folders))) >= 2 * distinct


def _names_people(cameras: Sequence[str], folders: Sequence[str]) -> bool:
    """Trackers number their tracks afresh for each camera, so only a recurring word is a person's name."""
    worded = _mostly(_pattern(r"^(\D+|(person|subject)[ _-]?\d+)$"), folders)
    return worded and _recurs(cameras, folders) and not _mostly(_NO_CAMERA, folders)


def _counts_up(folders: Sequence[str]) -> bool:
    distinct = set(folders)
    return all(folder.isdecimal() and int(folder) <= len(distinct) for folder in distinct)


def _mostly(pattern: re.Pattern[str], folders: Sequence[str]) -> bool:
    distinct = set(folders)
    return sum(bool(pattern.search(folder)) for folder in distinct) > len(distinct) / 2


def _camera(folder: str) -> str:
    """A folder may name more than its camera: "monday cam2", or Gait3D's "camid0_videoid2"."""
    named = _CAMERA.search(folder)
    return named[0] if named else folder


def _track(layout: Layout, path: list[str]) -> str:
    """Folders below the track's level hold pieces of that one track."""
    if PERSON in layout.levels or TRACK not in layout.levels or _UNLABELLED.search(path[0]):
        return "/".join(path)
    return "/".join(path[: layout.levels.index(TRACK) + 1])


def _check_depth(layout: Layout, paths: list[list[str]]) -> None:
    deepest = max(paths, key=len, default=[])
    unreached = {PERSON, CAMERA} & set(layout.levels[len(deepest) :])
    if unreached and len(deepest) > 1:
        raise GoudaError(
            f'layout: "{layout}" names {len(layout.levels)} levels, but no sequence lies deeper than '
            f"{'/'.join(deepest)}. Name the folder levels from the top."
        )
