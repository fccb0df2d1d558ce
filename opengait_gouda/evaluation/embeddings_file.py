"""Embeddings on disk, as NumPy's .npz."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

import numpy as np
import torch
from torch import Tensor

from ..errors import GoudaError
from ..files import atomic_file


@dataclass(frozen=True)
class Embedded:
    names: list[str]
    subjects: list[str]
    embeddings: Tensor  # [n, c, p]
    model: str = ""  # A checksum of the weights, if known.
    root: str = ""  # Where the sequences were.
    stamps: list[str] = field(default_factory=list)  # For each, a text that changes when its files do.
    left_out: dict[str, str] = field(default_factory=dict)


@contextmanager
def npz_writer(path: Path) -> Iterator[Callable[[str, Any], None]]:
    """A function that adds an array. None is copied or kept, and the file appears only once it is whole."""
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, values: Any) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, np.asarray(values), allow_pickle=False)

        yield add


def write_embeddings(path: Path, walks: Embedded) -> None:
    with npz_writer(path) as add:
        add("sequence", walks.names)
        add("embedding", walks.embeddings)
        add("subject", walks.subjects)
        add("model", walks.model)
        add("root", walks.root)
        add("stamp", np.array(walks.stamps, dtype=str))


def read_embeddings(path: Path) -> Embedded:
    """Only `sequence` and `embedding` are required. With no `subject`, it is the first folder of each name."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        names = arrays["sequence"].astype(str).tolist()
        embeddings = torch.atleast_3d(torch.from_numpy(arrays["embedding"].astype(np.float32, copy=False)))
        subjects = arrays["subject"].astype(str).tolist() if "subject" in arrays else None
        if not len(names) == len(subjects or names) == len(embeddings) > 0 or arrays["embedding"].ndim not in (2, 3):
            raise ValueError("the arrays are empty, or differ in length")
        if not embeddings.sum((1, 2)).isfinite().all():
            raise ValueError("some embeddings are not finite")
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise GoudaError(
            f'{path} does not hold the arrays "sequence" and "embedding" that "gouda embed" writes ({error}).'
        ) from error
    return Embedded(
        names,
        subjects or [name.partition("/")[0] for name in names],
        embeddings,
        model=str(arrays.get("model", "")),
        root=str(arrays.get("root", "")),
        stamps=arrays["stamp"].tolist() if "stamp" in arrays else [],
    )
