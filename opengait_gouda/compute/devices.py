"""What the processor can do."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Callable
from typing import Any

import psutil
import torch
from torch.overrides import TorchFunctionMode


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is done in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # Older releases of torch cannot say, and get float32.
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16"))


class FastConv3d(TorchFunctionMode):
    """Send float32 3-D convolutions on a CPU to oneDNN. For a lone clip, torch picks a kernel of a third the speed."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv3d and len(args) == 7 and torch.backends.mkldnn.is_available():
            maps, weight, bias, stride, padding, dilation, groups = args
            plain = all(isinstance(size, tuple) and len(size) == 3 for size in (stride, padding, dilation))
            if plain and maps.ndim == 5 and maps.dtype == weight.dtype == torch.float32:
                return torch.mkldnn_convolution(maps, weight, bias, padding, stride, dilation, groups)
        return func(*args, **kwargs or {})


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks. It otherwise maps fresh pages for every feature map, which the kernel must zero.

    This lasts for the whole process, so only our own commands and OpenGait runs with our block call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def bytes_in_use() -> int:
    """This process's resident memory, less what glibc only keeps for reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss
