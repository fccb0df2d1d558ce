"""A person as a vector of traits, posed as tapered limbs over a walking cycle.

Lengths are in metres and angles in degrees. The body's axes are left, up and forward.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

# Mean and standard deviation over people.
SHAPE = {
    "girth": (1.0, 0.11), "legs": (0.83, 0.04), "trunk": (0.51, 0.025), "shoulders": (0.172, 0.014),
    "hips": (0.165, 0.012), "chest": (0.135, 0.013), "belly": (0.125, 0.015), "head": (1.06, 0.07),
    "neck": (0.175, 0.016), "arms": (0.52, 0.025),
}  # fmt: skip
LOOK = {
    "thigh": (0.092, 0.007), "calf": (0.067, 0.007), "cuff": (0.06, 0.009), "sleeve": (0.055, 0.007),
    "foot": (0.19, 0.017), "slope": (0.075, 0.018), "hair": (-0.03, 0.09), "hem": (0.04, 0.06),
    "flare": (1.04, 0.07), "seat": (0.015, 0.012), "hunch": (0.018, 0.014), "skull": (0.097, 0.007),
}  # fmt: skip
GAIT = {
    "stride": (1.0, 0.11), "thigh_bias": (2.5, 2.5), "knee_swing": (1.0, 0.08), "knee_bend": (1.0, 3.5),
    "toe_lift": (1.0, 0.25), "toe_out": (8.0, 7.0), "step_width": (0.066, 0.022), "knee_width": (0.078, 0.012),
    "left_swing": (14.0, 7.0), "right_swing": (12.0, 7.0), "arm_bias": (-4.0, 4.0), "elbow": (20.0, 8.0),
    "elbow_swing": (0.8, 0.4), "arm_out": (7.0, 3.0), "forearm_out": (2.0, 6.0), "lean": (0.5, 2.6),
    "chin": (0.03, 0.02), "sway": (0.018, 0.009), "twist": (4.0, 2.5), "tilt": (0.0, 1.2),
    "head_tilt": (0.0, 0.009), "period": (27.0, 2.2),
}  # fmt: skip
TRAITS = {**SHAPE, **LOOK, **GAIT}
_MEAN, _SPREAD = np.array(list(TRAITS.values())).T

# Angles over one cycle, from heel strike: (percent of the cycle, degrees).
THIGH = (0, 10, 20, 30, 40, 50, 55, 60, 70, 80, 90), (22, 19, 10, 0, -9, -16, -16, -10, 7, 20, 24)
KNEE = (0, 10, 15, 20, 30, 40, 50, 60, 68, 73, 80, 90, 97), (4, 15, 17, 15, 9, 6, 14, 37, 58, 62, 53, 21, 3)
SOLE = (0, 8, 30, 40, 50, 60, 66, 75, 85, 95), (20, 0, 0, -5, -20, -58, -68, -42, -3, 22)


@dataclass(frozen=True)
class Body:
    """Limbs, each the hull of two ellipsoids."""

    ends: np.ndarray  # [t, limb, 2, 3]
    radii: np.ndarray  # [limb, 2, 3]


def new_person(rng: np.random.Generator) -> np.ndarray:
    """A standard score for each of TRAITS, body shape first."""
    return rng.standard_normal(len(TRAITS)).clip(-2.5, 2.5)


def pose(person: np.ndarray, times: np.ndarray, outfit: str, rng: np.random.Generator) -> Body:
    """One walk at the given frame times, dressed normally ("nm"), with a bag ("bg") or in a coat ("cl")."""
    wobble = np.repeat([0.0, 0.6 if outfit == "cl" else 0.1, 0.25], [len(SHAPE), len(LOOK), len(GAIT)])
    p = SimpleNamespace(**dict(zip(TRAITS, _MEAN + _SPREAD * (person + wobble * rng.normal(size=len(TRAITS))))))
    phase = times / p.period + rng.random()
    wave = 2 * np.pi * phase
    padding = rng.uniform(0.008, 0.04) if outfit == "cl" else 0.0
    if outfit == "cl":
        p.hem, p.flare = rng.uniform(0.05, 0.33), rng.uniform(1.0, 1.25)
    limbs: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def limb(a: np.ndarray, b: np.ndarray, at_a: Any, at_b: Any) -> None:
        radii = np.empty((2, 3))
        radii[0], radii[1] = at_a, at_b
        limbs.append((a, b, radii))

    def point(left: Any = 0.0, up: Any = 0.0, forward: Any = 0.0) -> np.ndarray:
        made = np.empty((len(times), 3))
        made[:, 0], made[:, 1], made[:, 2] = left, up, forward
        return made

    def hanging(forward: np.ndarray, out: float = 0.0) -> np.ndarray:
        swing, spread = np.radians(forward), np.radians(out)
        return point(np.sin(spread), -np.cos(swing) * np.cos(spread), np.sin(swing) * np.cos(spread))

    pelvis = point(p.sway * np.sin(wave))
    spine = point(np.radians(p.tilt) + p.sway * 0.5 * np.sin(wave), 1, np.radians(p.lean))
    collar = pelvis + p.trunk * spine
    waist, chest = pelvis + 0.33 * p.trunk * spine, pelvis + 0.72 * p.trunk * spine - point(forward=p.hunch)
    at_hips = np.array([p.hips * p.girth, 0.09, 0.128 * p.girth]) + padding
    at_waist = np.array([(0.085 + 0.55 * p.belly) * p.girth, 0.08, p.belly * p.girth**1.5]) + padding
    at_chest = np.array([0.88 * p.shoulders * p.girth, 0.11, p.chest * p.girth]) + padding
    limb(pelvis - point(forward=p.seat), waist, at_hips, at_waist)
    limb(waist, chest, at_waist, at_chest)
    limb(chest, collar, at_chest, np.array([0.085, 0.045, 0.065]) + padding)
    limb(waist, pelvis - point(up=p.hem), at_waist, at_hips * [p.flare, 0.25, p.flare])
    nod = rng.normal(0, 0.006) * np.sin(wave / 3 + rng.uniform(0, 6))
    head = collar + point(p.head_tilt, p.neck, p.chin + nod)
    skull = p.head * np.array([0.08, 0.095, p.skull])
    limb(collar, head, 0.05 * p.girth + padding, 0.05)
    limb(head, head + point(0, -0.07 * p.head, 0.035), skull, 0.055 * p.head)
    limb(head, head - point(0, max(p.hair, 0) * 1.6, 0.02 + max(p.hair, 0) * 0.55), skull, skull * 0.7)

    soles = []
    for side, swing, cycle in ((1, p.left_swing, phase), (-1, p.right_swing, phase + 0.5)):
        thigh, knee_angle, sole = (np.interp(cycle * 100, at, angles, period=100) for at, angles in (THIGH, KNEE, SOLE))
        thigh = thigh * p.stride + p.thigh_bias
        reach = np.cos(2 * np.pi * cycle)
        hip = pelvis + point(side * 0.5 * p.hips * p.girth, 0, 0.012 * reach)
        knee = hip + 0.51 * p.legs * hanging(thigh)
        knee[:, 0] = side * p.knee_width + pelvis[:, 0] / 2
        ankle = knee + 0.49 * p.legs * hanging(thigh - knee_angle * p.knee_swing - p.knee_bend)
        ankle[:, 0] = side * (p.step_width + 0.02 * (knee_angle / 60) ** 2)
        sole = np.where(sole > 0, sole * p.toe_lift, sole)
        along = hanging(sole + 90, side * p.toe_out)
        heel = ankle + 0.04 * hanging(sole) - 0.025 * along
        toe = heel + p.foot * along + 0.015 * hanging(sole)
        limb(hip, knee, p.thigh * p.girth, (p.calf + 0.004) * p.girth)
        limb(knee, ankle, (p.calf + 0.002) * p.girth, p.cuff)
        limb(heel, toe, 0.045, (0.04, 0.028, 0.03))
        soles += [heel[:, 1] - 0.045, toe[:, 1] - 0.028]

        width = p.shoulders * p.girth**0.5
        shoulder = collar + point(side * width, -p.slope, -width * np.radians(p.twist) * reach)
        upper = p.arm_bias - abs(swing) * reach
        elbow = shoulder + 0.53 * p.arms * hanging(upper, side * (p.arm_out + 60 * padding))
        bend = abs(p.elbow) + p.elbow_swing * abs(swing) * (1 - reach) / 2
        forearm = hanging(upper + bend, side * p.forearm_out)
        wrist = elbow + 0.47 * p.arms * forearm
        sleeve = p.sleeve * p.girth + 0.6 * padding
        limb(collar, shoulder, 0.05 + padding / 2, sleeve)
        limb(shoulder, elbow, sleeve, 0.92 * sleeve)
        limb(elbow, wrist, 0.92 * sleeve, 0.7 * sleeve)
        limb(wrist, wrist + 0.1 * forearm, 0.032, 0.027)

    if outfit == "bg":
        size, side = rng.uniform(0.7, 1.3), rng.choice([-1, 1])
        if rng.random() < 0.35:  # On the back.
            top, radii = chest - point(forward=at_chest[2] + 0.04), size * np.array([0.14, 0.07, 0.085])
        else:  # From the shoulder or the hand.
            top = pelvis + point(side * (at_hips[0] + 0.04), rng.uniform(-0.3, 0.25), rng.normal(-0.03, 0.08))
            radii = size * np.array([0.065, 0.05, 0.15])
        limb(top, top - point(up=size * rng.uniform(0.12, 0.25)), radii * 0.85, radii)

    ends = np.array([pair[:2] for pair in limbs]).transpose(2, 0, 1, 3)
    ends[..., 1] -= np.min(soles, axis=0)[:, None, None]
    return Body(ends, np.array([pair[2] for pair in limbs]))
