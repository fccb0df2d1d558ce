"""Feeding a model what its own config feeds it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.masks import HEIGHT, to_width
from ..data.sequences import Sequences
from ..engine.encoder import MISFITS
from ..engine.weights import modes_kept
from ..errors import GoudaError
from .network import inference_forward
from .samples import Sample, Samples, first_readable

DEFAULT_TRANSFORM = [{"type": "BaseSilCuttingTransform"}]  # As in OpenGait's default.yaml.
_HEIGHTS = (HEIGHT, 2 * HEIGHT)  # The sizes to which OpenGait's models align their frames.
_TRIAL_FRAMES = 4  # Enough for GaitGL's temporal stride of 3.


def source_sections(cfgs: dict[str, Any]) -> dict[str, Any]:
    """What a model's config says about its input and its evaluation, and what its constructor reads."""
    wanted = {
        "data_cfg": ("data_in_use",),
        "evaluator_cfg": ("transform", "metric", "eval_func", "sampler"),
        "trainer_cfg": ("T_max_iter",),
    }
    kept = {}
    for name, keys in wanted.items():
        section = cfgs.get(name) or {}
        section = section[0] if isinstance(section, list) else section  # FoundationGait scores on its first data set.
        kept[name] = {key: copy.deepcopy(section[key]) for key in keys if section.get(key) is not None}
    kept["evaluator_cfg"].get("sampler", {}).pop("batch_size", None)
    return kept


class Inputs:
    """How sequences are read for a model, and how clips of them become its tensors.

    Silhouettes that the config only cuts and scales take a quick path: any form of mask is read, and sent to the
    device as bytes. All other inputs go through the model's own `inputs_pretreament`.
    """

    def __init__(self, model: nn.Module, kind: Any, cfgs: dict[str, Any]) -> None:
        """`kind` is the class whose `forward` and `inputs_pretreament` are the model's own."""
        evaluator_cfg = cfgs.get("evaluator_cfg") or {}
        self.model, self.kind = model, kind
        self.forward = inference_forward(model, partial(kind.forward, model))
        self.example: Sample | None = None  # Of the last sequences prepared, unless they are plain silhouettes.
        self.sampler = evaluator_cfg.get("sampler") or {}
        self.transform_cfg = evaluator_cfg.get("transform") or DEFAULT_TRANSFORM
        self.transforms = _built(self.transform_cfg)
        self._fitting: dict[tuple[int, int], bool] = {}

    @cached_property
    def plain(self) -> bool:
        """Whether the model takes silhouettes [n, t, h, w] from 0 to 1, and nothing else."""
        if len(self.transforms) != 1 or self._fixed_length or not self._only_cuts_and_scales():
            return False
        return any(self._fits(*size) for height in _HEIGHTS for size in self._sizes(height))

    @property
    def collate(self) -> Callable[[Sequence[Any]], tuple[Tensor, ...]] | None:
        return None if self.plain else self._pretreat

    def prepared(self, found: Sequences, height: int | None = None) -> Sequences:
        """These sequences, read for this model. With no `height`, aligned frames keep the size they are stored at."""
        if not self.plain:
            found.parsing = "Parsing" in str(self.transform_cfg)
            found.height = height or self._hinted_height
            samples = Samples(found, self.sampler.get("points_in_use") or {})
            self.example = first_readable(samples)
            return samples
        stored = found.stored_size()
        candidates = []
        if stored and stored[0] == (height or stored[0]):
            candidates.append((stored[0], self._width(*stored)))
        for each in [height] if height else [self._hinted_height, *_HEIGHTS]:
            candidates += self._sizes(each)
        # If none fits, the first is kept, and the model's own error says why.
        found.height, found.width = next((size for size in candidates if self._fits(*size)), candidates[0])
        return found

    def _pretreat(self, clips: Sequence[Sample]) -> tuple[Tensor, ...]:
        clips = [self._of_fixed_length(clip) for clip in clips]
        by_input = [[np.array(array) for array in arrays] for arrays in zip(*(clip.arrays for clip in clips))]
        at_inference: Any = copy.copy(self.model)  # It shares the layers, and leaves the model in its own mode.
        at_inference.training, at_inference.evaluator_trfs = False, self.transforms
        device = self._device
        try:
            # OpenGait moves the tensors to the current GPU, which a reading thread must be told.
            with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
                tensors, *_ = self.kind.inputs_pretreament(at_inference, [by_input, [0], None, None, None])
        except MISFITS as error:
            shapes = [list(array.shape) for array in clips[0].arrays]
            raise GoudaError(
                f"{type(self.model).__name__} cannot take inputs of {shapes} under evaluator_cfg.transform "
                f"{self.transform_cfg}: {error!r}. Does data_cfg.data_in_use pick the model's files?"
            ) from error
        return tuple(tensors)

    def _of_fixed_length(self, clip: Sample) -> Sample:
        """Where the evaluator takes a fixed number of frames: the middle ones, or the clip in a loop."""
        if not self._fixed_length:
            return clip
        start = max(0, len(clip) - self._fixed_length) // 2
        return clip[(start + np.arange(self._fixed_length)) % len(clip)]

    @property
    def _fixed_length(self) -> int | None:
        is_fixed = str(self.sampler.get("sample_type")).startswith("fixed")
        return self.sampler.get("frames_num_fixed") if is_fixed else None

    @property
    def _hinted_height(self) -> int:
        """OpenGait ignores img_w on a transform, but its configs say with it what size they were trained at."""
        hint = self.transform_cfg[0].get("img_w")
        return hint if hint in _HEIGHTS else HEIGHT

    @property
    def _device(self) -> torch.device:
        return next(self.model.parameters()).device

    def _only_cuts_and_scales(self) -> bool:
        """Tried on frames with no pixel of 255, which a transform of parsing maps would not scale."""
        frames = np.random.default_rng(0).integers(255, size=(_TRIAL_FRAMES, HEIGHT, HEIGHT), dtype=np.uint8)
        try:
            (given,) = self._pretreat([Sample((frames,))])
        except GoudaError:
            return False
        expected = to_width(frames, given.shape[-1])[None] / 255
        return given.shape == expected.shape and np.allclose(given.cpu().numpy(), expected)

    def _width(self, height: int, width: int) -> int:
        return self.transforms[0](np.zeros((1, height, width), np.uint8)).shape[-1]

    def _sizes(self, height: int) -> list[tuple[int, int]]:
        """What the transform leaves of a square frame; and the usual cut, in which some data sets are stored."""
        return [(height, self._width(height, height)), (height, Sequences([], height=height).width)]

    def _fits(self, height: int, width: int) -> bool:
        if (height, width) not in self._fitting:
            self._fitting[height, width] = False
            with suppress(*MISFITS), modes_kept(self.model), torch.no_grad():
                self.model.eval()
                self.forward(torch.zeros(1, _TRIAL_FRAMES, height, width, device=self._device))
                self._fitting[height, width] = True
        return self._fitting[height, width]


def _built(transform_cfg: Any) -> list[Callable[[np.ndarray], np.ndarray]]:
    if not isinstance(transform_cfg, list) or not all(isinstance(each, dict) for each in transform_cfg):
        raise GoudaError(f'evaluator_cfg.transform must list a "- type: ..." for each input, but is {transform_cfg}.')
    try:
        return import_module("data.transform").get_transform(transform_cfg)
    except (AttributeError, *MISFITS) as error:
        raise GoudaError(f"OpenGait cannot build evaluator_cfg.transform {transform_cfg}: {error!r}.") from error
