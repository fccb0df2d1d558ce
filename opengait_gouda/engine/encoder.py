"""Running a model on clips: quickly, on any device, and over any number of ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..compute.devices import FastConv3d, has_bfloat16
from ..compute.ranks import ProcessGroup
from ..data.clips import Clips
from ..data.prefetch import prefetch
from ..errors import GoudaError, some
from ..progress import track
from .target import Stretches

# Frames embedded at once. A CPU is fastest while the feature maps stay in its cache.
BATCH_FRAMES = {"cpu": 192, "cuda": 2048}


class Encoder:
    """A module, and the function that takes its clips [n, t, h, w] from 0 to 1 to embeddings."""

    def __init__(
        self,
        module: nn.Module,
        group: ProcessGroup,
        forward: Callable[[Tensor], Tensor] | None = None,
        precision: str = "float32",
        workers: int = 1,
    ) -> None:
        self.module, self.group, self.workers = module, group, workers
        self.forward = forward or module
        self.bfloat16 = precision == "auto" and has_bfloat16(group.device)
        self.cpu_conv3d = group.device.type == "cpu" and any(isinstance(m, nn.Conv3d) for m in module.modules())

    def __call__(self, clips: Tensor) -> Tensor:
        mode: AbstractContextManager[Any] = nullcontext()
        # On a CPU, the bfloat16 gradient of a 3-D convolution's weights sometimes comes out as NaN.
        if self.bfloat16 and not (self.cpu_conv3d and torch.is_grad_enabled()):
            mode = torch.autocast(self.group.device.type, torch.bfloat16)
        elif self.cpu_conv3d and not torch.is_grad_enabled():
            mode = FastConv3d()
        with mode:
            return self.forward(clips).float().contiguous()

    def stack(self, clips: list[np.ndarray]) -> Tensor:
        """One uint8 tensor, pinned if it is bound for a GPU."""
        stacked = torch.empty(
            (len(clips), *clips[0].shape), dtype=torch.uint8, pin_memory=self.group.device.type == "cuda"
        )
        np.stack(clips, out=stacked.numpy())
        return stacked

    def on_device(self, stacked: Tensor) -> Tensor:
        return stacked.to(self.group.device, non_blocking=True).float().div_(255)

    def probe(self, height: int, width: int) -> Tensor:
        """Embed two blank clips, and switch to channels-last convolutions if the model works with them."""
        clips = torch.zeros(2, 8, height, width, device=self.group.device)
        with self.evaluating():
            try:
                embeddings = self.forward(clips)
            except (RuntimeError, ValueError, IndexError, KeyError, TypeError, AssertionError) as error:
                raise GoudaError(
                    f"{type(self.module).__name__} does not fit: it cannot embed silhouettes [n, t, {height}, {width}] "
                    f"alone ({error!r})."
                ) from error
            self.lay_out(channels_last=True)
            try:
                self.forward(clips)
            except RuntimeError:  # It calls view() across channels.
                self.lay_out(channels_last=False)
        if not isinstance(embeddings, Tensor) or embeddings.ndim not in (2, 3) or len(embeddings) != 2:
            given = list(embeddings.shape) if isinstance(embeddings, Tensor) else f"a {type(embeddings).__name__}"
            raise GoudaError(
                f"The model must give [n, c] or [n, c, p] for clips [n, t, h, w]; for n = 2 it gave {given}."
            )
        return embeddings

    def lay_out(self, channels_last: bool) -> None:
        for layer in self.module.modules():
            if isinstance(layer, (nn.Conv2d, nn.Conv3d)):
                last = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
                layout = last if channels_last else torch.contiguous_format
                layer.weight.data = layer.weight.data.clone(memory_format=layout)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        with self._modes_kept(), torch.no_grad():
            self.module.eval()
            yield

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Hand a caller's model back in its modes and plain layout; after a failure, with its weights too."""
        before = self.weights()
        with self._modes_kept():
            try:
                yield
            except BaseException:
                self.module.load_state_dict(before)
                raise
            finally:
                self.module.zero_grad()
                self.lay_out(channels_last=False)

    def weights(self) -> dict[str, Tensor]:
        plain = torch.contiguous_format
        return {
            name: value.to("cpu", memory_format=plain, copy=True) for name, value in self.module.state_dict().items()
        }

    def move_toward(self, weights: dict[str, Tensor], share: float) -> None:
        for name, value in self.module.state_dict().items():
            if value.is_floating_point():
                value.lerp_(weights[name].to(value.device), share)

    @contextmanager
    def _modes_kept(self) -> Iterator[None]:
        """Each submodule gets its own mode back. A plain train() would thaw frozen BatchNorm."""
        modes = [(layer, layer.training) for layer in self.module.modules()]
        try:
            yield
        finally:
            for layer, training in modes:
                layer.training = training

    def train(self, freeze_batch_norm: bool) -> None:
        for layer in self.module.modules():
            layer.training = not (freeze_batch_norm and isinstance(layer, nn.modules.batchnorm._BatchNorm))

    def embed(
        self,
        stretches: Stretches,
        clips: Clips,
        description: str = "Embedding",
        change: Callable[[Tensor, np.ndarray], Tensor] = lambda frames, index: frames,
    ) -> Tensor:
        """Every stretch's embedding, on the CPU of every rank. `change` gets each batch, and its stretches' indices.

        Clips of equal length share a batch. Packing unequal ones end to end would let temporal
        convolutions read across the joins.
        """
        lengths = np.minimum(stretches.length, clips.frames)
        batches: list[np.ndarray] = []
        for length in np.unique(lengths)[::-1]:
            alike, size = (
                np.flatnonzero(lengths == length),
                max(1, BATCH_FRAMES.get(self.group.device.type, 512) // length),
            )
            batches += np.split(alike, range(size, len(alike), size))
        # A rank with no batch of its own repeats one, to learn the embedding's shape.
        mine = self.group.share(batches)
        loaded = prefetch(
            lambda batch: (batch, self.stack([clips.middle(stretches[at]) for at in batch])),
            mine or batches[-1:],
            self.workers,
        )
        embeddings = torch.empty(0)
        with self.evaluating():
            for batch, stacked in track(loaded, description, len(mine)):
                result = self(change(self.on_device(stacked), batch))
                if not len(embeddings):
                    embeddings = torch.zeros(len(stretches), *result.shape[1:])
                if mine:
                    embeddings[batch] = result.cpu()
        refuse_non_finite(self.group.sum(embeddings), stretches, np.arange(len(stretches)))
        return embeddings


def refuse_non_finite(embeddings: Tensor, stretches: Stretches, index: np.ndarray) -> None:
    broken = index[~embeddings.flatten(1).sum(1).isfinite().cpu().numpy()]
    if len(broken):
        names = sorted({stretches.sequences.names[origin] for origin in stretches.origin[broken]})
        raise GoudaError(
            f'The model gives non-finite embeddings for {some(names)}. Lower lr, or set "precision: float32". '
            "Checkpoints written before this are intact."
        )
