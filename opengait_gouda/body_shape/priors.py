"""Shape parameters fitted to a few RGB frames of some sequences."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..data.index import scan
from ..data.names import plain_name
from ..data.pickles import read_pickle
from ..data.tables import read_number, read_rows, write_rows
from ..errors import GoudaError, refuse


def read_priors(path: Path, betas: int) -> dict[str, np.ndarray]:
    """By sequence, as subject/type/view. Several fits of one sequence are averaged."""
    fits, faults = defaultdict(list), []
    for where, name, values in _table(path) if path.is_file() else _pickles(path):
        if values.shape[1] != betas or not np.isfinite(values).all():
            faults.append(
                f"{where}: expected {betas} finite betas (body_shape.betas), but found {values.shape[1]} values."
            )
        fits[name].append(values)
    refuse(faults)
    return {name: np.concatenate(found).mean(0, dtype=np.float32) for name, found in fits.items()}


def write_betas(path: Path, names: list[str], betas: np.ndarray) -> None:
    """A table that `read_priors` reads."""
    rows = ((name, *(f"{beta:.5g}" for beta in row)) for name, row in zip(names, betas))
    write_rows(path, [f"beta{at}" for at in range(betas.shape[1])], rows)


def _table(path: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    for line, row in read_rows(path, "beta0"):
        columns = [f"beta{at}" for at in range(len(row)) if f"beta{at}" in row]
        if any(row[column] for column in columns):
            try:
                values = [read_number(row[column], column, -1000, 1000) for column in columns]
            except ValueError as error:
                raise GoudaError(f"{path}, line {line}: {error}.") from error
            yield f"{path}, line {line}", plain_name(row["sequence"]), np.array([values])


def _pickles(root: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    """SMPLify-X writes a dict for each image and person; Gait3D has rows of camera, pose and betas."""
    for entry in scan(root, by_position=True):
        if entry.pickled:
            path = Path(entry.folder, entry.files[0])  # The first person is the most confident.
            stored = read_pickle(path)
            if isinstance(stored, dict) and "betas" in stored:
                values = np.atleast_2d(np.asarray(stored["betas"], np.float32))
            elif isinstance(stored, np.ndarray) and stored.ndim == 2 and stored.shape[1] == 85 and len(stored):
                values = stored[:, 75:]
            else:
                raise GoudaError(f'{path} is neither a SMPLify-X result with "betas" nor SMPL rows of 85 numbers.')
            yield str(path), plain_name("/".join(entry.name.split("/")[:3])), values
