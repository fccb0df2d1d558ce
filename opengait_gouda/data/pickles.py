"""Pickles and checkpoints, read without running code from them."""

from __future__ import annotations

import codecs
import io
import pickle
import zipfile
from collections import Counter, OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ..errors import GoudaError
from ..files import MB, read_bytes

PICKLE_LIMIT = 1024 * MB


def _plain_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(*arguments)
    if dtype.hasobject:
        raise pickle.UnpicklingError("it holds an array of Python objects, not of numbers")
    return dtype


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
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_parameter": torch._utils._rebuild_parameter,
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


def read_pickle(path: Path) -> Any:
    """The arrays, numbers and containers in a pickle."""
    content = read_bytes(path, PICKLE_LIMIT)
    if not content:
        raise GoudaError(f"{path} is an empty file. Make it again, or remove it.")
    try:
        return _DataOnly(io.BytesIO(content), encoding="latin1").load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise GoudaError(f"{path} is not a usable pickle: {error}. Make it again, or remove it.") from error


def read_checkpoint(path: Path) -> Any:
    """What `torch.save` wrote, on the CPU. Unlike torch's weights-only mode, this takes numpy values."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith("constants.pkl") for name in archive.namelist()):
                    raise pickle.UnpicklingError("it is a TorchScript program, which would run code")
        return torch.load(path, map_location="cpu", pickle_module=_PICKLE_MODULE, weights_only=False)
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or "the file is empty or cut short"
        raise GoudaError(f"Cannot load the checkpoint {path}: {reason}.") from error
