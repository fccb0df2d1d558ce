"""A stick figure whose view is known."""

import numpy as np


def coco_3d(yaw, pitch=0.0):
    """[t, 17, 3] in camera coordinates (right, down, away), one frame for each of `yaw`."""
    phase = 2 * np.pi * np.arange(len(yaw)) / 26
    body = np.zeros((len(yaw), 17, 3))  # Left, up, forward.
    body[:, 0] = 0, 1.6, 0.12
    for side, first in ((1, 1), (-1, 2)):
        swing = side * np.sin(phase)
        rest = [
            (0.03, 1.63, 0.09),
            (0.07, 1.61, 0),
            (0.165, 1.4, 0),
            (0.2, 1.12, 0),
            (0.2, 0.88, 0.05),
            (0.1, 0.9, 0),
            (0.08, 0.5, 0.085),
            (0.06, 0.08, 0),
        ]
        body[:, first::2] = np.array(rest) * [side, 1, 1]
        body[:, first + 12, 2] += 0.14 * swing
        body[:, first + 14, 2] += 0.28 * swing
    sin, cos = np.sin(np.radians(yaw))[:, None], np.cos(np.radians(yaw))[:, None]
    left, up, forward = np.moveaxis(body, -1, 0)
    near, tilt = left * sin + forward * cos, np.radians(pitch)
    return np.stack(
        [
            left * cos - forward * sin,
            near * np.sin(tilt) - up * np.cos(tilt),
            -near * np.cos(tilt) - up * np.sin(tilt),
        ],
        -1,
    )


def coco_2d(view, frames=52, pitch=0.0):
    joints = coco_3d(np.zeros(frames) + view, pitch) * 100 + 300
    joints[..., 2] = 0.9
    return joints
