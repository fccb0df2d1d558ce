"""Decoding a sequence's files: images, videos, pickles and numpy's arrays."""

from __future__ import annotations

import io
import os
import struct
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import kornia_rs
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from ..errors import GoudaError, some
from .index import VIDEOS, Entry, next_choice
from .masks import SAMPLE, Masks, Silhouettes, as_frames, check_length, spread, to_silhouettes
from .pickles import PICKLE_LIMIT, read_pickle

MAX_PIXELS = 2**26  # Twice an 8K frame.
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP", "GIF")
_LOSSY = (".jpg", ".jpeg", ".webp")
_PNG_HEADER = struct.Struct(">8s8xIIBB")  # Signature, width, height, bit depth, colour type.
_PNG_MODES = {(8, 0): "mono", (8, 2): "rgb", (8, 6): "rgba"}


def read_silhouettes(entry: Entry, height: int, data_in_use: Sequence[int] | None, parsing: bool) -> Silhouettes:
    """The entry's silhouettes. Among several arrays, `data_in_use` picks them, or else their content does."""
    if entry.per_frame:
        return to_silhouettes(_frame_files(entry, parsing), entry.folder, height, parsing)
    paths = files_in_use(entry, data_in_use)
    if paths[0].suffix.lower() in VIDEOS:
        return to_silhouettes(_video(paths[0]), str(paths[0]), height, parsing)

    stored = dict(array for path in paths for array in _named_arrays(read_stored(path), str(path)))
    masks = {where: value for where, value in stored.items() if _holds_masks(value)}
    if not masks and (beside := next_choice(entry)):
        return read_silhouettes(beside, height, None, parsing)
    stored = masks or stored
    found = [to_silhouettes(value, where, height, parsing) for where, value in stored.items()]
    if len(found) > 1:  # CCPG keeps aligned silhouettes beside the masks that they came from.
        found = [each for each in found if each.aligned_size and each.aligned_size[0] == height]
    if len(found) != 1:
        raise GoudaError(
            f"{entry.folder} holds several arrays of masks: {some([Path(where).name for where in stored])}. Give "
            "each walk a folder of its own, or pick one file with data_in_use, which takes a flag for each: "
            f"{str([at == 0 for at in range(len(entry.files))]).lower()}."
        )
    return found[0]


def files_in_use(entry: Entry, data_in_use: Sequence[int] | None) -> list[Path]:
    """The pickles of a folder that OpenGait's `data_in_use`, a mask or a list of positions, picks."""
    files = list(entry.files)
    if data_in_use is None or not entry.pickled:
        chosen = files
    elif all(isinstance(flag, bool) for flag in data_in_use):
        chosen = [file for file, used in zip(files, data_in_use) if used] if len(data_in_use) >= len(files) else []
    else:
        chosen = [files[at] for at in data_in_use if -len(files) <= at < len(files)]
    if not chosen:
        raise GoudaError(
            f"{entry.folder} holds {some(files)}, which data_in_use: {str(data_in_use).lower()} does not fit. "
            "Give one flag for each pickle, in that order."
        )
    return [Path(entry.folder, file) for file in chosen]


def read_stored(path: Path) -> Any:
    """What a pickle or .npy file holds, or the arrays of a .npz file by name."""
    if path.suffix.lower() == ".pkl":
        return read_pickle(path)
    try:
        stored = np.load(path, mmap_mode="r")
        if isinstance(stored, np.ndarray):
            return stored
        with stored:
            if sum(member.file_size for member in stored.zip.infolist()) > PICKLE_LIMIT:
                raise ValueError("it unpacks to over 1 GB, which is the limit")
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise GoudaError(f"{path} is not a usable file of arrays: {error}. Make it again, or remove it.") from error


def _named_arrays(stored: Any, where: str) -> list[tuple[str, Any]]:
    if not isinstance(stored, dict) or not stored:
        return [(where, stored)]
    values = list(stored.values())
    if len(values) > 1 and all(getattr(value, "ndim", 0) == 2 for value in values):  # np.savez(path, *frames)
        return [(where, values)]
    return [(f"{where}[{name}]", value) for name, value in stored.items()]


def _holds_masks(stored: Any) -> bool:
    """Poses and SMPL rows are no pictures, and colour frames or skeleton maps have channels."""
    try:
        return as_frames(stored, "")[0].ndim == 2
    except GoudaError:
        return False


def _frame_files(entry: Entry, parsing: bool) -> Masks:
    check_length(len(entry.files), entry.folder)

    arrays = entry.files[0].lower().endswith(".npy")

    def read(at: int) -> np.ndarray:
        path = f"{entry.folder}{os.sep}{entry.files[at]}"
        if arrays:
            return as_frames([np.squeeze(read_stored(Path(path)))], path)[0]
        return _image(path, parsing)

    sample = {at: read(at) for at in spread(len(entry.files))}
    frames = (sample[at] if at in sample else read(at) for at in range(len(entry.files)))
    return Masks(frames, list(sample.values()), lossy=entry.files[0].lower().endswith(_LOSSY))


def _image(path: str, parsing: bool) -> np.ndarray:
    try:
        with io.FileIO(path) as file:
            content = file.readall()
        if (plain := _plain_png(content)) is not None:
            return plain
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            _check_size(*image.size)
            return _pixels(ImageOps.exif_transpose(image) if image.format == "JPEG" else image, parsing)
    except Exception as error:  # Decoders raise nearly anything at a damaged file.
        reason = "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        raise GoudaError(f"{path} is not a readable image: {reason}. Make it again, or remove it.") from error


def _plain_png(content: bytes) -> np.ndarray | None:
    """The pixels of an 8-bit PNG, which kornia-rs decodes in a third of Pillow's time."""
    signature, width, height, *kind = _PNG_HEADER.unpack_from(content.ljust(_PNG_HEADER.size))
    mode = _PNG_MODES.get((kind[0], kind[1]))
    if not signature.startswith(b"\x89PNG") or mode is None:
        return None
    _check_size(width, height)
    pixels = kornia_rs.io.decode_image_png_u8(content, (height, width), mode)
    return pixels[..., 0] if mode == "mono" else pixels


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has {width} x {height} pixels, and the limit is {MAX_PIXELS:,}")


def _pixels(image: Image.Image, parsing: bool = False) -> np.ndarray:
    """A palette's indices are the labels of a parsing map, but only its colours tell the background."""
    if image.mode == "P" and not parsing:
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image.convert({"1": "L", "CMYK": "RGB"}[image.mode]) if image.mode in ("1", "CMYK") else image)


def _video(path: Path) -> Masks:
    """A video's length is known only once it is decoded, so a first pass keeps an ever thinner sample."""
    sample: list[np.ndarray] = []
    step = 1
    for at, frame in enumerate(_video_frames(path)):
        check_length(at + 1, str(path))
        if at % step == 0:
            sample.append(frame)
        if len(sample) == 2 * SAMPLE:
            sample, step = sample[::2], 2 * step
    if not sample:
        raise GoudaError(f"{path} is not a readable video. Make it again, or remove it.")
    return Masks(_video_frames(path), sample, lossy=True)


def _video_frames(path: Path) -> Iterator[np.ndarray]:
    if path.suffix.lower() == ".gif":
        yield from _gif_frames(path)
        return
    try:
        import cv2
    except ImportError as error:
        raise GoudaError(f'Reading {path} needs OpenCV: pip install "opengait-gouda[video]".') from error
    capture = cv2.VideoCapture(str(path.absolute()))
    try:
        while (frame := capture.read()[1]) is not None:
            yield frame
    finally:
        capture.release()


def _gif_frames(path: Path) -> Iterator[np.ndarray]:
    try:
        with Image.open(path, formats=("GIF",)) as image:
            for frame in ImageSequence.Iterator(image):
                yield np.asarray(frame.convert("RGBA"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise GoudaError(f"{path} is not a readable video: {error}. Make it again, or remove it.") from error
