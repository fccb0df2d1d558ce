"""Pickles and checkpoints, read without running code from them."""

from __future__ import annotations

import codecs
import io
import os
import pickle
import zipfile
from collections import Counter, OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ..errors import GoudaError
from ..files import MB

PICKLE_LIMIT = 1024 * MB


def _plain_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(*arguments)
    if dtype.hasobject:
        raise pickle.UnpicklingError("it holds an array of Python objects, not of numbers")
    return dtype


def _tensor(storage: Any, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: Any) -> torch.Tensor:
    whole = torch.empty(0, dtype=storage.dtype).set_(storage)
    return whole.as_strided(size, stride, offset)  # It refuses to reach beyond the stored bytes.


# numpy's own constructors can forge pointers from bytes, so these stand in for them.
_NUMPY = {
    "dtype": _plain_dtype,
    "ndarray": None,
    "_reconstruct": lambda *_: np.empty(0),
    "scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    "_frombuffer": lambda data, dtype, shape, order: np.frombuffer(data, dtype).reshape(shape, order=order),
}
_OTHERS = {
    "collections.OrderedDict": OrderedDict,
    "collections.Counter": Counter,
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
    "__builtin__.bytes": lambda: b"",
    "torch.Size": torch.Size,
    # The names that torch.save writes into files, and what builds the same from torch's public interface.
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda data, requires_grad, *_: torch.nn.Parameter(data, requires_grad),
    "torch.storage._load_from_bytes": lambda content: _load(io.BytesIO(content)),
}


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        if f"{module}.{name}" in _OTHERS:
            return _OTHERS[f"{module}.{name}"]
        raise pickle.UnpicklingError(f"loading it would run code ({module}.{name}), so it is refused")


_PICKLE_MODULE = SimpleNamespace(
    __name__="data_only", Unpickler=_DataOnly, load=lambda file, **options: _DataOnly(file, **options).load()
)


def _load(file: Path | io.BytesIO) -> Any:
    return torch.load(file, map_location="cpu", pickle_module=_PICKLE_MODULE, weights_only=False)


def read_pickle(path: Path) -> Any:
    """The arrays, numbers and containers in a pickle."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > PICKLE_LIMIT:
                raise ValueError(f"it is {size / MB:,.0f} MB, and the limit is {PICKLE_LIMIT // MB:,} MB")
            if size == 0:
                raise ValueError("it is an empty file")
            return _DataOnly(file, encoding="latin1").load()
    except OSError as error:
        raise GoudaError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise GoudaError(f"{path} is not a usable pickle: {error}. Make it again, or remove it.") from error


def read_checkpoint(path: Path) -> Any:
    """What `torch.save` wrote, on the CPU. Unlike torch's weights-only mode, this takes numpy values."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith("constants.pkl") for name in archive.namelist()):
                    raise pickle.UnpicklingError("it is a TorchScript program, which would run code")
        return _load(path)
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or "the file is empty or cut short"
        raise GoudaError(f"Cannot load the checkpoint {path}: {reason}.") from error
