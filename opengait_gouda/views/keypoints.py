"""Views from 2D keypoints, by geometry.

Across the picture, whatever points to a walker's left is shortened by cos(view), and whatever points forward by
sin(view). Only horizontal offsets within the body are used, so neither the image's size, nor cropping, nor
a camera that looks down changes the ratio of the two.
"""

from __future__ import annotations

import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .estimate import Estimate, around, summarise

NOSE, EARS, SHOULDERS, HIPS, KNEES, ANKLES = 0, [3, 4], [5, 6], [11, 12], [13, 14], [15, 16]
MIN_SCORE = 0.25
WINDOW = 25  # About one stride.
# Typical lengths, in trunk lengths.
SHOULDER_WIDTH, HIP_WIDTH = 0.66, 0.40
KNEE_LEAD, NOSE_LEAD, STRIDE = 0.17, 0.24, 0.80


def from_keypoints(coco: np.ndarray) -> Estimate:
    """`coco` is [t, 17, 3]: x, y and confidence."""
    if not len(coco):
        return Estimate()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Means and medians of nothing are meant to be NaN.
        across, ahead = _cues(reliable(coco))
    # The two should be the cosine and sine of one angle. The further they are from that, the less they say.
    fit = np.hypot(across, ahead)
    found = summarise(around(np.degrees(np.arctan2(ahead, across)), 8))
    trust = np.mean((fit > 0.45) & (fit < 2.2)) * min(1, len(coco) / (WINDOW / 2))
    return Estimate(found.view, round(found.confidence * float(trust), 3), found.stretches)


def reliable(coco: np.ndarray) -> np.ndarray:
    """[t, 17, 2], with NaN for the joints that the detector doubts."""
    return np.where(coco[..., 2:] >= MIN_SCORE, coco[..., :2], np.nan)


def _cues(joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """cos(view) and sin(view) around each frame, as far as this walker has typical proportions."""
    spine = joints[:, SHOULDERS].mean(1) - joints[:, HIPS].mean(1)
    trunk = np.nanmedian(_windows(np.linalg.norm(spine, axis=1), 5), axis=1)
    # Near the side of a wide picture people lean; measure across the body instead.
    upright = np.nansum(_windows(joints[:, SHOULDERS].mean(1) - joints[:, ANKLES].mean(1), WINDOW), axis=-1)
    lean = np.nan_to_num(upright[:, 0] / upright[:, 1])
    x = (joints[..., 0] - lean[:, None] * joints[..., 1]) / trunk[:, None]

    def gap(pair: list[int]) -> np.ndarray:
        return x[:, pair[0]] - x[:, pair[1]]

    # The median outvotes frames in which left and right are swapped; the other cues do not care which is which.
    across = np.nanmedian(_windows((gap(SHOULDERS) + gap(HIPS)) / (SHOULDER_WIDTH + HIP_WIDTH), WINDOW), axis=1)
    knees = np.nanmean((x[:, HIPS] + x[:, ANKLES]) / 2 - x[:, KNEES], axis=1) / KNEE_LEAD
    nose = (np.nanmean(x[:, EARS], axis=1) - x[:, NOSE]) / NOSE_LEAD
    knees, nose = np.nanmean(_windows(knees, WINDOW), axis=1), np.nanmedian(_windows(nose, WINDOW), axis=1)
    lead = np.where(np.isnan(nose), knees, (2 * knees + nose) / 3)
    # The feet's swing says more exactly how far from head-on the walk is, but not to which side.
    swing = np.sqrt(np.maximum(np.nanmean(_windows(gap(ANKLES) ** 2, WINDOW), axis=1) - (0.25 * across) ** 2, 0))
    return across, (lead + np.tanh(4 * lead) * swing / STRIDE) / 2


def _windows(values: np.ndarray, size: int) -> np.ndarray:
    """For each frame, the nearest `size` frames, on a new last axis."""
    size = min(size, len(values))
    starts = np.clip(np.arange(len(values)) - size // 2, 0, len(values) - size)
    return sliding_window_view(values, size, axis=0)[starts]
