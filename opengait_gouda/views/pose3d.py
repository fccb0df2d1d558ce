"""Views from 3D joints or from SMPL's root orientation, in camera coordinates whose first axis points right."""

from __future__ import annotations

import numpy as np

from .estimate import Estimate, around, summarise
from .poses import per_joint

# Shoulders, hips, knees and ankles: left, then right.
H36M = np.array([[11, 14], [4, 1], [5, 2], [6, 3]])
_COCO = np.array([[5, 6], [11, 12], [13, 14], [15, 16]])
_GREW = np.array([[5, 2], [11, 8], [12, 9], [13, 10]])
_SMPL = np.array([[16, 17], [1, 2], [4, 5], [7, 8]])


def from_pose3d(stored: np.ndarray) -> Estimate:
    if not len(stored):
        return Estimate()
    if stored.ndim == 2 and stored.shape[1] in (72, 85):
        left, forward = _root_axes(stored[:, 3:6] if stored.shape[1] == 85 else stored[:, :3])
        return summarise(around(_yaw(left, forward), 8))
    joints = per_joint(stored)
    if joints.ndim != 3 or joints.shape[1:] not in ((14, 3), (17, 3), (24, 3)):
        raise ValueError(f"it holds {list(stored.shape)}, not 14, 17 or 24 joints in 3D, or SMPL's 72 or 85 numbers")
    if joints[..., 2].min() >= 0 and joints[..., 2].max() <= 1.5 and np.ptp(joints[..., 1]) > 20:
        raise ValueError('its third column looks like confidence, not depth. Use "keypoints"')
    limbs = joints[:, {14: _GREW, 24: _SMPL}.get(joints.shape[1], H36M if _rooted(joints) else _COCO)]
    # Data sets differ on which way depth runs, and knees bend forward in all of them.
    bend = (limbs[:, 2] - (limbs[:, 1] + limbs[:, 3]) / 2).sum(1)
    mirrored = np.nansum(bend * _axes(limbs)[1]) < 0
    return from_limbs(limbs * [1, 1, -1] if mirrored else limbs)


def from_limbs(limbs: np.ndarray) -> Estimate:
    """Section 3.1: the yaw of the median hips and shoulders. `limbs` is [t, 4, 2, 3], right-handed."""
    found = summarise(around(_yaw(*_axes(limbs)), 8))
    if found.stretches or not found.confidence:
        return found
    median = np.nanmedian(limbs - limbs[:, 1:2].mean(2, keepdims=True), axis=0, keepdims=True)
    return Estimate(round(float(_yaw(*_axes(median))[0]), 1) % 360, found.confidence)


def _rooted(joints: np.ndarray) -> bool:
    """Human3.6M's first joint lies between its hips, where COCO's is the nose."""
    between = np.abs(joints[:, 0] - joints[:, [1, 4]].mean(1)).sum(1)
    return bool(np.nanmedian(between) < 0.2 * np.nanmedian(np.abs(joints[:, 1] - joints[:, 4]).sum(1)))


def _axes(limbs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The body's left and forward, as unit vectors [t, 3]."""
    left = _unit((limbs[:, :2, 0] - limbs[:, :2, 1]).sum(1))
    return left, _unit(np.cross(left, (limbs[:, 0] - limbs[:, 1]).sum(1)))


def _root_axes(rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rodrigues' formula, on SMPL's left (x) and forward (z)."""
    angle = np.linalg.norm(rotation, axis=1, keepdims=True)
    axis = np.nan_to_num(_unit(rotation))
    left, forward = (
        v * np.cos(angle) + np.cross(axis, v) * np.sin(angle) + axis * (axis @ v)[:, None] * (1 - np.cos(angle))
        for v in np.eye(3)[[0, 2]]
    )
    return left, forward


def _unit(vectors: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(length > 0, length, np.nan)


def _yaw(left: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """Only horizontal parts are used, so a camera's pitch does not matter."""
    return np.degrees(np.arctan2(-forward[:, 0], left[:, 0])) % 360
