"""What recipes and scores embed with. They run on the first rank alone, and the others work for it meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..config import Settings
from ..data.clips import Clips
from ..data.occlusions import Occlusion, draw_occlusions
from ..errors import GoudaError
from ..method.similarity import unit_rows, with_parts
from .embedding import embed_stretches
from .encoder import PROBE, Encoder
from .features import Features
from .last_layer import InputReader, find_last_layer
from .target import Stretches, Target
from .weights import copy_weights

T = TypeVar("T")

# Frames in a training clip, frames embedded, and the step between them, where the settings leave them open.
# To a model that ignores their order, every third frame shows a stride (about 25 frames) for a third of the cost.
FOR_SETS = {"clip_frames": 8, "embed_frames": 20, "frame_step": 3}
# A model that reads motion must see it at the speed that it will be tested on. A step is enough to learn from. But its
# maxima go on growing over several strides, and a layer solved on one stride does harm on whole walks.
FOR_MOTION = {"clip_frames": 16, "embed_frames": 120, "frame_step": 1}
OCCLUDED = 256  # Stretches that are also embedded under a painted coat or bag: about a part's width.


@dataclass(frozen=True)
class _Outcome:
    value: Any
    fault: GoudaError | None = None


class Embedder:
    def __init__(self, encoder: Encoder, target: Target, settings: Settings) -> None:
        self.encoder, self.target = encoder, target
        self.example = target.train[int(target.train.length.argmax())]
        chosen = {key: getattr(settings, key) for key in FOR_SETS if getattr(settings, key)}
        if len(chosen) < len(FOR_SETS):
            chosen = {**(FOR_SETS if encoder.group.broadcast(self._ignores_order()) else FOR_MOTION), **chosen}
        self.training_clips = Clips(chosen["clip_frames"], chosen["frame_step"])
        self.clips = Clips(chosen["embed_frames"], chosen["frame_step"])
        self._features: Features | None = None

    def embed(
        self,
        stretches: Stretches,
        description: str = "Embedding",
        clips: Clips | None = None,
        occlusions: Sequence[Occlusion] | None = None,
        read: InputReader | None = None,
    ) -> Tensor:
        """[n, c] or [n, c, p], on the CPU."""
        command = (clips or self.clips, description, occlusions, read)
        if self.encoder.group.size > 1:
            unbound = replace(stretches, sequences=None)  # type: ignore[arg-type]
            self.encoder.group.broadcast((unbound, command, copy_weights(self.encoder.module)))
        return embed_stretches(self.encoder, stretches, *command)

    def features(self) -> Features:
        """The whole target at the last layer's input. It is kept until `forget`, so solving costs no second pass."""
        if self._features is None:
            layer = find_last_layer(self.encoder, self.example)

            def read(stretches: Stretches, occlusions: list[Occlusion] | None = None) -> Tensor:
                found = self.embed(stretches, occlusions=occlusions, read=layer.read if layer else None)
                return found if layer else with_parts(found).mT

            # Training stretches come in no meaningful order, so the first are a fair sample.
            sample = np.arange(min(OCCLUDED, len(self.target.train)))
            rng = np.random.default_rng(0)
            coats, bags = draw_occlusions(rng, len(sample), 1, 0), draw_occlusions(rng, len(sample), 0, 1)
            alternating = [bags[at] if at % 2 else coats[at] for at in sample]
            occluded = read(self.target.train.select(sample), alternating)
            self._features = Features(read(self.target.stretches), occluded, torch.from_numpy(sample), layer)
        return self._features

    def forget(self) -> None:
        """Weights before the last layer have changed."""
        self._features = None

    def lead(self, action: Callable[[], T]) -> T:
        """Run the action on rank 0 while the other ranks embed for it. All get its result and its weights."""
        group, module = self.encoder.group, self.encoder.module
        if group.size == 1:
            return action()
        if group.rank == 0:
            try:
                outcome = _Outcome(action())
            except GoudaError as fault:
                outcome = _Outcome(None, fault)
            group.broadcast((outcome, None, copy_weights(module)))
        else:
            outcome = self._serve()
        if outcome.fault:
            raise outcome.fault
        return outcome.value

    def _serve(self) -> _Outcome:
        while True:
            message: Any = self.encoder.group.broadcast(None)
            subject, command, weights = message
            self.encoder.module.load_state_dict(weights)
            if isinstance(subject, _Outcome):
                return subject
            try:
                embed_stretches(self.encoder, replace(subject, sequences=self.target.train.sequences), *command)
            except GoudaError:  # The first rank has met it too, and sends it next.
                continue

    def _ignores_order(self) -> bool:
        """Whether shuffling a clip's frames changes its embedding by no more than rounding does."""
        clip = PROBE.take(self.example, 0)
        shuffled = clip[np.random.default_rng(0).permutation(len(clip))]
        with self.encoder.evaluating():
            inputs = self.encoder.on_device(self.encoder.collate([clip, shuffled]))
            ordered, reordered = unit_rows(self.encoder.forward(*inputs))
        return float((ordered - reordered).norm()) < 1e-4
