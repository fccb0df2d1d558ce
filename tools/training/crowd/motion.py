"""Where a person's joints are over one walk. The axes are left, up and forward, and the pelvis is the origin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from opengait_gouda.data.walkers.body import KNEE, SOLE, THIGH

from .people import GAIT, HARMONICS, Person, varied

SIDES = np.array([1.0, -1.0])[:, None]  # Left and right. What a body has two of is [side, t, 3].
DAY_TO_DAY = 0.25  # How much one person's walks differ, as a share of how much people do.
CURVE_DEGREES = np.array([0.9, 1.6, 2.0])[:, None] / np.arange(1, HARMONICS + 1)  # Thigh, knee and sole.


@dataclass(frozen=True)
class Joints:
    pelvis: np.ndarray
    collar: np.ndarray
    head: np.ndarray
    face: np.ndarray  # A unit vector.
    hip: np.ndarray
    knee: np.ndarray
    ankle: np.ndarray
    heel: np.ndarray
    toe: np.ndarray
    shoulder: np.ndarray
    elbow: np.ndarray
    wrist: np.ndarray


def point(left: Any = 0.0, up: Any = 0.0, forward: Any = 0.0) -> np.ndarray:
    made = np.empty((*np.broadcast(left, up, forward).shape, 3))
    made[..., 0], made[..., 1], made[..., 2] = left, up, forward
    return made


def hanging(forward: Any, out: Any = 0.0) -> np.ndarray:
    """The unit vector of a limb that is swung forward, and out to the left, by these angles."""
    swing, spread = np.radians(forward), np.radians(out)
    return point(np.sin(spread), -np.cos(swing) * np.cos(spread), np.sin(swing) * np.cos(spread))


def move(person: Person, phase: np.ndarray, busy: np.ndarray, padding: float, rng: np.random.Generator) -> Joints:
    """`phase` [t] counts strides. A `busy` [side] arm holds something, and a top's `padding` lifts both arms."""
    body, gait = person.body, varied(person.gait, GAIT, DAY_TO_DAY, rng)
    pace = rng.normal(0, 1 if rng.random() < 0.85 else 3) + rng.normal(0, 0.7, len(phase))  # No two strides are equal.
    cycle = phase + np.array([[0], [0.5]])
    reach, sway = np.cos(2 * np.pi * cycle), np.sin(2 * np.pi * phase)

    pelvis = point(gait.sway * sway)
    lean = gait.lean + gait.bow * np.sin(4 * np.pi * phase) + rng.normal(0, 0.4, len(phase))
    collar = pelvis + body.trunk * point(np.radians(gait.tilt + gait.rock * sway), 1, np.radians(lean))
    # People look at the floor and about them.
    nod = rng.normal(0, 5) + rng.normal(0, 3, len(phase))
    head = collar + point(gait.head_tilt, body.neck - 0.0004 * nod, gait.chin + 0.0012 * nod)
    face = hanging(90 - nod, rng.normal(0, 7) + rng.normal(0, 6, len(phase)))

    waves = np.exp(2j * np.pi * np.arange(1, HARMONICS + 1)[:, None] * cycle[:, None])
    own = ((person.curves * CURVE_DEGREES) @ waves).real.transpose(1, 0, 2)
    thigh, bend, sole = own + [np.interp(cycle * 100, *curve, period=100) for curve in (THIGH, KNEE, SOLE)]
    thigh = thigh * gait.stride * (1 + 0.025 * pace) + gait.thigh_bias
    sole = sole * np.where(sole > 0, gait.toe_lift, gait.push_off)
    hip_out = 0.52 * body.hips
    hip = pelvis + point(SIDES * hip_out, SIDES * gait.hip_drop * sway, hip_out * np.radians(gait.hip_twist) * reach)
    knee = hip + body.knee_at * body.legs * hanging(thigh)
    knee[..., 0] = SIDES * gait.knee_width + pelvis[:, 0] / 2
    ankle = knee + (1 - body.knee_at) * body.legs * hanging(thigh - bend * gait.knee_swing - gait.knee_bend)
    ankle[..., 0] = SIDES * (gait.step_width + gait.swing_out * (bend / 60) ** 2) + rng.normal(0, 0.006, cycle.shape)
    along, down = hanging(sole + 90, SIDES * gait.toe_out + gait.toes_uneven), hanging(sole)
    heel = ankle + 0.04 * down - 0.025 * along
    toe = heel + body.foot * along + 0.015 * down

    free = 1 - busy[:, None] * rng.uniform(0.5, 1)
    swing = abs(gait.swing + SIDES * gait.swing_uneven) * (1 + 0.1 * pace) * free
    back = np.cos(2 * np.pi * (cycle - gait.arm_lag))  # An arm is back while its leg is forward.
    turned = body.shoulders_forward - body.shoulders * np.radians(gait.twist) * reach
    shoulder = collar + point(SIDES * body.shoulders, SIDES * body.uneven - body.slope, turned)
    upper = gait.arm_bias - swing * back
    elbow = shoulder + 0.53 * body.arms * hanging(upper, SIDES * (gait.arm_out + 60 * padding) + gait.arms_uneven)
    raised = busy[:, None] * rng.choice([0, rng.uniform(20, 120)])
    flexed = abs(gait.elbow) + gait.elbow_swing * swing * (1 - back) / 2 + raised
    out = SIDES * (gait.forearm_out + gait.swing_across * back * free - raised / 4)
    wrist = elbow + 0.47 * body.arms * hanging(upper + flexed, out)
    return Joints(pelvis, collar, head, face, hip, knee, ankle, heel, toe, shoulder, elbow, wrist)
