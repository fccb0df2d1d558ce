"""A temporary file of decoded sequences, so that images and videos are decoded once however many there are."""

from __future__ import annotations

import mmap
import os
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

import numpy as np

from ..compute.ranks import ProcessGroup
from ..files import MB

UNPACKED = 256 * MB  # Packing slows reading by a tenth, so it begins only past this.
RESERVE = 1024 * MB  # Of the temporary folder's disk, left for others. Past it, sequences are decoded again.


class _Place(NamedTuple):
    start: int
    stop: int
    shape: tuple[int, ...]


class FrameStore:
    """uint8 arrays by key. The files have no name for long, so even a killed run leaves nothing behind."""

    def __init__(self) -> None:
        self._places: dict[int, tuple[IO[bytes], _Place]] = {}
        self._file: IO[bytes] | None = None
        self._bytes = 0
        self._writer = os.getpid()  # A loader's forked workers read, but must not move the file's position.
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return FrameStore, ()  # Open files do not travel to a spawned worker.

    def get(self, key: int) -> np.ndarray | None:
        if key not in self._places:
            return None
        file, place = self._places[key]
        with mmap.mmap(file.fileno(), place.stop, access=mmap.ACCESS_READ) as content:
            packed = content[place.start :]
        return np.frombuffer(zlib.decompress(packed), np.uint8).reshape(place.shape).copy()

    def put(self, key: int, frames: np.ndarray) -> None:
        """Keep the frames, if the disk has room."""
        if os.getpid() != self._writer:
            return
        self._bytes += frames.nbytes
        # Silhouettes are runs of black and white, which pack to a tenth.
        packer = zlib.compressobj(1 if self._bytes > UNPACKED else 0, strategy=zlib.Z_RLE)
        packed = packer.compress(np.ascontiguousarray(frames).data) + packer.flush()
        with self._lock, suppress(OSError):
            if shutil.disk_usage(tempfile.gettempdir()).free > RESERVE:
                self._file = self._file or self._closed_at_exit(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
                start = self._file.seek(0, os.SEEK_END)
                if self._file.write(packed) == len(packed):
                    self._places[key] = self._file, _Place(start, start + len(packed), frames.shape)

    @contextmanager
    def shared(self, group: ProcessGroup) -> Iterator[None]:
        """What any rank of this machine puts inside this block, all of them can get afterwards."""
        if group.size == 1:
            yield
            return
        descriptor, path = tempfile.mkstemp(prefix="gouda-frames-")
        own = self._file = self._closed_at_exit(os.fdopen(descriptor, "w+b", buffering=0))
        try:
            yield
            written = {key: place for key, (file, place) in self._places.items() if file is own}
            for their_path, places in group.collect((path, written)):
                if places and their_path != path and os.path.exists(their_path):
                    theirs = self._closed_at_exit(open(their_path, "rb"))  # noqa: SIM115
                    self._places.update({key: (theirs, place) for key, place in places.items()})
            group.collect(None)  # Every rank has opened the files before any loses its name.
        finally:
            with suppress(OSError):  # Windows does not unlink an open file.
                os.unlink(path)

    def _closed_at_exit(self, file: IO[bytes]) -> IO[bytes]:
        weakref.finalize(self, file.close)
        return file
