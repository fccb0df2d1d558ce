"""A second device, simulated on the CPU. Like CUDA, it keeps its tensors from the host's, and from numpy."""

from weakref import WeakValueDictionary

import torch
from torch.overrides import TorchFunctionMode

DEVICE = torch.device("cpu", 1)
_THERE = WeakValueDictionary()  # By id, since tensors compare by their elements.
# CUDA takes host tensors here too: as indices, as the source of a copy, or only for their shape.
_MAY_MIX = {"copy_", "view_as", "reshape_as", "expand_as", "is_same_size", "_has_compatible_shallow_copy_type"}
_INDEXING = {"__getitem__", "__setitem__"}


def on_device(tensor):
    return id(tensor) in _THERE


def _tensors(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _marked(result, mark):
    for tensor in _tensors(result):
        if mark:
            _THERE[id(tensor)] = tensor
        else:
            _THERE.pop(id(tensor), None)
    return result


class SecondDevice(TorchFunctionMode):
    """While this is on, tensors sent to DEVICE stay in the host's memory, and carry a mark."""

    operations = 0  # On the device, so that a test can tell that it was used.

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._attribute(func, args)
        if name in ("to", "cpu", "type_as"):
            return self._moved(func, args, kwargs)
        if (target := kwargs.get("device")) is not None and name != "_parse_to":  # Module.to reads its own with that.
            result = func(*args, **{**kwargs, "device": "cpu"})
            result = result.clone() if any(result is given for given in _tensors(args)) else result
            return _marked(result, torch.device(target) == DEVICE)

        given = list(_tensors((args, kwargs)))
        if not any(map(on_device, given)):
            return func(*args, **kwargs)
        self.operations += 1
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a tensor on the second device to numpy. Use Tensor.cpu() first.")
        if name in _INDEXING and on_device(args[0]):
            given = [args[0], *_tensors(args[2:])]
        if name not in _MAY_MIX and any(not on_device(tensor) and tensor.ndim for tensor in given):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if name == "backward":  # What is recomputed in a backward pass is outside this mode, and knows no marks.
            return func(*args, **kwargs)
        return _marked(func(*args, **kwargs), on_device(args[0]) if name in _MAY_MIX else True)

    def _attribute(self, func, args):
        attribute, tensor = getattr(func.__self__, "__name__", ""), args[0]
        result = func(*args)
        if func.__name__ == "__set__":
            if attribute == "data":
                _marked(tensor, on_device(args[1]))
            return None
        if attribute == "device" and on_device(tensor):
            return DEVICE
        return _marked(result, on_device(tensor))

    def _moved(self, func, args, kwargs):
        tensor, mark = args[0], on_device(args[0]) and func.__name__ != "cpu"
        for wanted in (*args[1:], kwargs.get("device")):
            if isinstance(wanted, torch.Tensor):
                mark = on_device(wanted)
            elif isinstance(wanted, (str, torch.device)):
                mark = torch.device(wanted) == DEVICE
        result = func(*args, **kwargs)
        return _marked(result.clone() if result is tensor and mark != on_device(tensor) else result, mark)
