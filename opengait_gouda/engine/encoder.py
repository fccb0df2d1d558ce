"""Running a model on clips, on any device."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..compute.devices import FastConv3d, has_bfloat16
from ..compute.ranks import ProcessGroup
from ..data.clips import Clips
from ..errors import GoudaError
from .memory import PeakBytes, activation_budget, count_pieces, in_pieces, learning_norms, saved_for_backward
from .weights import copy_weights, idle_weights, modes_kept, set_training

Inputs = tuple[Tensor, ...]
PROBE = Clips(8)  # Long enough for a temporal convolution, and short enough to cost nothing.
# What a model raises on a config or an input that is not its own.
MISFITS = (RuntimeError, ValueError, LookupError, TypeError, AssertionError)
_VECTOR = 16  # The most float32 numbers that a processor's register holds.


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
        self.channels_last = False
        self._bytes_to_embed: float | None = None
        self._bytes_to_learn: dict[tuple[torch.Size, ...], int] = {}

    def __call__(self, inputs: Inputs) -> Tensor:
        """Float32 embeddings of what `collate` made. With gradients, a batch that does not fit is split."""
        sent = tuple(tensor.to(self.group.device, non_blocking=True) for tensor in inputs)
        pieces = self.pieces(sent) if torch.is_grad_enabled() else 1
        return self._embed(*sent) if pieces == 1 else in_pieces(self._embed, sent, pieces, self.module)

    def on_device(self, inputs: Inputs) -> Inputs:
        """Silhouettes travel as uint8, which is a quarter of the size."""
        sent = (tensor.to(self.group.device, non_blocking=True) for tensor in inputs)
        return tuple(tensor.float().div_(255) if tensor.dtype == torch.uint8 else tensor for tensor in sent)

    @cached_property
    def budget(self) -> int:
        """The bytes that the feature maps of one pass may take."""
        return activation_budget(self.group.device)

    def pieces(self, inputs: Inputs) -> int:
        """In how many pieces this batch learns."""
        clips = len(inputs[0])
        pieces = count_pieces(clips, self.bytes_to_learn(inputs), self.budget)
        if not learning_norms(self.module):
            return pieces
        # BatchNorm needs two clips in a piece, and ranks that share their statistics need as many pieces each.
        pieces, fewest_clips = self.group.max(torch.tensor([pieces, -clips])).abs().tolist()
        return max(1, min(pieces, fewest_clips // 2))

    def bytes_to_learn(self, inputs: Inputs) -> int:
        """What one such clip keeps for the backward pass. A trial of that pass also proves the memory layout."""
        shapes = tuple(tensor.shape[1:] for tensor in inputs)
        if shapes not in self._bytes_to_learn:
            one = tuple(tensor[:1] for tensor in inputs)
            saved, sound = self._try_learning(one)
            if not sound:
                self.lay_out(channels_last=False)
                saved, _ = self._try_learning(one)
            self._bytes_to_learn[shapes] = saved
        return self._bytes_to_learn[shapes]

    def bytes_to_embed(self, sequence: Any) -> float:
        """What one frame takes at the peak of a pass without gradients."""
        if self._bytes_to_embed is None:
            inputs = self.collate([PROBE.take(sequence, 0)])
            with self.evaluating(), PeakBytes(self.module) as measured:
                self._embed(*inputs)
            self._bytes_to_embed = measured.peak / PROBE.frames
        return self._bytes_to_embed

    def idle_weights(self, sequence: Any) -> dict[str, nn.Parameter]:
        return idle_weights(self.module, lambda: self._embed(*self.collate([PROBE.take(sequence, 0)])))

    def probe(self, sequence: Any) -> Tensor:
        """Embed two clips of a sequence, and switch to channels-last convolutions if the model works with them."""
        inputs = self.on_device(self.collate([PROBE.take(sequence, start) for start in (0, 1)]))
        with self.evaluating():
            try:
                embeddings = self.forward(*inputs)
            except GoudaError:
                raise
            except MISFITS as error:
                shapes = " and ".join(str(list(tensor.shape)) for tensor in inputs)
                raise GoudaError(
                    f"{type(self.module).__name__} does not fit: it cannot embed clips {shapes} ({error!r})."
                ) from error
            self.lay_out(channels_last=not self._breaks_onednn())
            try:
                self.forward(*inputs)
            except RuntimeError:  # It calls view() across channels.
                self.lay_out(channels_last=False)
        if not isinstance(embeddings, Tensor) or embeddings.ndim not in (2, 3) or len(embeddings) != 2:
            given = list(embeddings.shape) if isinstance(embeddings, Tensor) else f"a {type(embeddings).__name__}"
            raise GoudaError(f"The model must give [n, c] or [n, c, p] for n clips; for n = 2 it gave {given}.")
        return embeddings

    def lay_out(self, channels_last: bool) -> None:
        self.channels_last = channels_last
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

    def _embed(self, *inputs: Tensor) -> Tensor:
        with self._arithmetic():
            return self.forward(*self.on_device(inputs)).float().contiguous()

    def _try_learning(self, inputs: Inputs) -> tuple[int, bool]:
        """The bytes saved for a backward pass, and whether that gives finite gradients. The model is left as it was."""
        weights = [weight for weight in self.module.parameters() if weight.requires_grad]
        with modes_kept(self.module), torch.enable_grad(), saved_for_backward(self.module) as saved:
            self.module.eval()
            embeddings = self._embed(*inputs)
        if not (self.channels_last and embeddings.requires_grad):
            return sum(saved.values()), True
        try:
            gradients = torch.autograd.grad(embeddings.mean(), weights, allow_unused=True)
        except RuntimeError:
            return 0, False
        return sum(saved.values()), all(each.isfinite().all() for each in gradients if each is not None)

    def _breaks_onednn(self) -> bool:
        """With channels last, the gradient of a strided 1x1 convolution on a few channels corrupts the CPU's memory.

        No trial can show that, since it ends the process.
        """
        return self.group.device.type == "cpu" and any(
            layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.in_channels // layer.groups < _VECTOR
            for layer in self.module.modules()
            if isinstance(layer, nn.Conv2d)
        )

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
