"""Watching a forward pass for the linear maps in it, however the model spells them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_PRODUCTS = {torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.bmm, Tensor.bmm, torch.mm, Tensor.mm}
_CONVOLUTIONS = {F.conv1d, F.conv2d, F.conv3d}
_NORMS = {torch.norm, Tensor.norm, torch.linalg.norm, torch.linalg.vector_norm}


@dataclass(frozen=True)
class LinearCall:
    """y = x W, where W is one matrix or a stack of them. Axes are named by letters, as in einsum."""

    x: Tensor
    weight: Tensor  # A view of a parameter.
    x_axes: str
    weight_axes: str
    y_axes: str
    bias: Tensor | None
    unit_columns: bool = False  # The weight is normalised before use.

    @property
    def channel_axis(self) -> str:
        return _without(self.y_axes, self.x_axes)

    @property
    def row_axes(self) -> str:
        return _without(self.y_axes, self.channel_axis)

    @property
    def stack_axis(self) -> str:
        return _without(self.weight_axes, self._summed_axis + self.channel_axis)

    @property
    def is_plain(self) -> bool:
        return len(self._summed_axis) == len(self.channel_axis) == 1 and len(self.stack_axis) <= 1

    def rows(self) -> Tensor:
        """x as [rows, inputs]."""
        arranged = torch.einsum(f"{self.x_axes}->{self.row_axes}{self._summed_axis}", self.x)
        return arranged.reshape(-1, arranged.shape[-1])

    def matrix(self, number: int) -> Tensor:
        """One matrix of the stack, [inputs, channels]. Writing to it changes the model."""
        order = self.stack_axis + self._summed_axis + self.channel_axis
        arranged = self.weight.detach().permute([self.weight_axes.index(axis) for axis in order])
        return arranged[number] if self.stack_axis else arranged

    def numbered(self, y: Tensor, axes: str) -> Tensor:
        """A tensor like y in which each element is its own position along these axes."""
        number = torch.zeros_like(y)
        for axis in axes:
            shape = [size if name == axis else 1 for name, size in zip(self.y_axes, y.shape)]
            size = y.shape[self.y_axes.index(axis)]
            number = number * size + torch.arange(size, device=y.device).view(shape)
        return number

    @property
    def _summed_axis(self) -> str:
        return _without(self.x_axes, self.y_axes)


class LinearCalls(TorchFunctionMode):
    """Lists each product with one of a module's parameters.

    With `replace`, a call's result becomes `replace(its number, the call, the result)`. Vectors then keep their
    length too, since normalising changes no cosine, but would hide which element went where.
    """

    def __init__(self, module: nn.Module, replace: Callable[[int, LinearCall, Tensor], Tensor] | None = None) -> None:
        super().__init__()
        self.calls: list[LinearCall] = []
        self.replace = replace
        self._normalised: tuple[Tensor, Tensor] | None = None  # The last parameter that was, after and before.
        self._storages = {parameter.untyped_storage().data_ptr() for parameter in module.parameters()}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func is F.normalize and self._is_parameter(args[0]):
            self._normalised = result, args[0]
        elif func is F.normalize and self.replace:
            return args[0]
        if self.replace and func in _NORMS:
            return torch.ones_like(result)
        call = self._describe(func, args, kwargs, result)
        if call is None or not call.is_plain:
            return result
        self.calls.append(call)
        return self.replace(len(self.calls) - 1, call, result) if self.replace else result

    def _describe(self, func: Callable[..., Any], args: Any, kwargs: Any, y: Any) -> LinearCall | None:
        if func is torch.einsum and len(args) == 3 and "->" in args[0]:
            equation, a, b = args
        elif func is F.linear:
            equation, a, b = "...i,oi->...o", args[0], args[1]
        elif func in _PRODUCTS and len(args) == 2 and min(args[0].ndim, args[1].ndim) >= 2:
            equation, a, b = "...ri,...io->...ro", args[0], args[1]
        elif func in _CONVOLUTIONS and args[1].shape[1:].numel() == args[0].shape[1] and _same_size(args[0], y):
            equation, a, b = "ni...,oi->no...", args[0], args[1].squeeze(tuple(range(2, args[1].ndim)))
        else:
            return None
        operands, y_axes = equation.replace(" ", "").split("->")
        axes = [_spelt_out(each, tensor) for each, tensor in zip([*operands.split(","), y_axes], (a, b, y))]
        bias = args[2] if len(args) > 2 and func is not torch.einsum else kwargs.get("bias")
        if self._normalised and b is self._normalised[0]:
            return LinearCall(a, self._normalised[1], axes[0], axes[1], axes[2], bias, unit_columns=True)
        if self._is_parameter(b):
            return LinearCall(a, b, axes[0], axes[1], axes[2], bias)
        return LinearCall(b, a, axes[1], axes[0], axes[2], bias) if self._is_parameter(a) else None

    def _is_parameter(self, tensor: Tensor) -> bool:
        return tensor.layout == torch.strided and tensor.untyped_storage().data_ptr() in self._storages


def _spelt_out(axes: str, tensor: Tensor) -> str:
    """Letters in place of "...", counted from the right as broadcasting counts them."""
    count = tensor.ndim - len(axes.replace("...", ""))
    return axes.replace("...", ascii_uppercase[len(ascii_uppercase) - count :])


def _without(axes: str, others: str) -> str:
    return "".join(axis for axis in axes if axis not in others)


def _same_size(x: Tensor, y: Tensor) -> bool:
    return x.shape[2:] == y.shape[2:]
