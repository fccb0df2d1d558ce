"""Running a model on clips, on any device."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..compute.devices import FastConv3d, has_bfloat16
from ..compute.ranks import ProcessGroup
from ..data.clips import Clips
from ..errors import GoudaError
from .weights import copy_weights, modes_kept, set_training

Inputs = tuple[Tensor, ...]
PROBE = Clips(8)  # Long enough for a temporal convolution, and short enough to cost nothing.


class Encoder:
    """A module, and the way from clips to its embeddings [n, c] or [n, c, p].

    `collate` makes tensors of a list of clips of one length, and `forward` takes those on the device.
    By default they are one tensor of silhouettes [n, t, h, w], from 0 to 1.
    """

    def __init__(
        self,
        module: nn.Module,
        group: ProcessGroup,
        forward: Callable[..., Tensor] | None = None,
        precision: str = "float32",
        workers: int = 1,
        collate: Callable[[Sequence[Any]], Inputs] | None = None,
    ) -> None:
        self.module, self.group, self.workers = module, group, workers
        self.forward = forward or module
        self.collate = collate or self._stack
        self.bfloat16 = precision == "auto" and has_bfloat16(group.device)
        self.cpu_conv3d = group.device.type == "cpu" and any(isinstance(m, nn.Conv3d) for m in module.modules())

    def __call__(self, inputs: Inputs) -> Tensor:
        """Float32 embeddings of what `collate` made."""
        with self._arithmetic():
            return self.forward(*self.on_device(inputs)).float().contiguous()

    def on_device(self, inputs: Inputs) -> Inputs:
        """Silhouettes travel as uint8, which is a quarter of the size."""
        sent = (tensor.to(self.group.device, non_blocking=True) for tensor in inputs)
        return tuple(tensor.float().div_(255) if tensor.dtype == torch.uint8 else tensor for tensor in sent)

    def probe(self, sequence: Any) -> Tensor:
        """Embed two clips of a sequence, and switch to channels-last convolutions if the model works with them."""
        inputs = self.on_device(self.collate([PROBE.take(sequence, start) for start in (0, 1)]))
        with self.evaluating():
            try:
                embeddings = self.forward(*inputs)
            except (RuntimeError, ValueError, IndexError, KeyError, TypeError, AssertionError) as error:
                shapes = " and ".join(str(list(tensor.shape)) for tensor in inputs)
                raise GoudaError(
                    f"{type(self.module).__name__} does not fit: it cannot embed clips {shapes} ({error!r})."
                ) from error
            self.lay_out(channels_last=True)
            try:
                self.forward(*inputs)
            except RuntimeError:  # It calls view() across channels.
                self.lay_out(channels_last=False)
        if not isinstance(embeddings, Tensor) or embeddings.ndim not in (2, 3) or len(embeddings) != 2:
            given = list(embeddings.shape) if isinstance(embeddings, Tensor) else f"a {type(embeddings).__name__}"
            raise GoudaError(f"The model must give [n, c] or [n, c, p] for n clips; for n = 2 it gave {given}.")
        return embeddings

    def lay_out(self, channels_last: bool) -> None:
        for layer in self.module.modules():
            if isinstance(layer, (nn.Conv2d, nn.Conv3d)):
                last = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
                layout = last if channels_last else torch.contiguous_format
                layer.weight.data = layer.weight.data.clone(memory_format=layout)

    def train(self, freeze_batch_norm: bool) -> None:
        set_training(self.module, freeze_batch_norm)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        with modes_kept(self.module), torch.no_grad():
            self.module.eval()
            yield

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Hand a caller's model back in its modes and plain layout; after a failure, with its weights too."""
        before = copy_weights(self.module)
        with modes_kept(self.module):
            try:
                yield
            except BaseException:
                self.module.load_state_dict(before)
                raise
            finally:
                self.module.zero_grad()
                self.lay_out(channels_last=False)

    def _arithmetic(self) -> AbstractContextManager[Any]:
        # On a CPU, the bfloat16 gradient of a 3-D convolution's weights sometimes comes out as NaN.
        if self.bfloat16 and not (self.cpu_conv3d and torch.is_grad_enabled()):
            return torch.autocast(self.group.device.type, torch.bfloat16)
        if self.cpu_conv3d and not torch.is_grad_enabled():
            return FastConv3d()
        return nullcontext()

    def _stack(self, clips: Sequence[np.ndarray]) -> Inputs:
        pinned = self.group.device.type == "cuda"
        stacked = torch.empty((len(clips), *clips[0].shape), dtype=torch.uint8, pin_memory=pinned)
        np.stack(clips, out=stacked.numpy())
        return (stacked,)
