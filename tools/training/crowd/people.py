"""What stays the same from one walk to the next: a body, a way of walking, and usually the clothes.

Lengths are in metres and angles in degrees. Each table gives a mean and a standard deviation over people.
The means of the plain look follow the average of CASIA-B's training subjects; docs/bundled.md says how.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

BODY = {
    "legs": (0.809, 0.035), "knee_at": (0.493, 0.015), "trunk": (0.519, 0.022), "arms": (0.499, 0.025),
    "shoulders": (0.158, 0.012), "slope": (0.08, 0.016), "shoulders_forward": (-0.014, 0.014), "uneven": (0.0, 0.008),
    "hips": (0.156, 0.009), "waist": (0.15, 0.01), "ribs": (0.153, 0.008),
    "seat": (0.112, 0.009), "belly": (0.105, 0.01), "chest": (0.113, 0.01),
    "seat_out": (0.009, 0.012), "belly_out": (0.001, 0.012), "hunch": (0.022, 0.014),
    "neck": (0.17, 0.014), "neck_width": (0.054, 0.005), "nape": (0.065, 0.014),
    "head": (1.05, 0.05), "skull_width": (0.086, 0.004), "skull_depth": (0.09, 0.006), "jaw": (0.058, 0.006),
    "thigh": (0.085, 0.005), "calf": (0.058, 0.004), "arm": (0.048, 0.004), "foot": (0.18, 0.013),
}  # fmt: skip
# Bodies vary mostly along two lines. These are the shares by which one standard deviation of each changes a measure.
HEAVIER = {
    "shoulders": 0.035, "hips": 0.06, "waist": 0.11, "ribs": 0.07, "seat": 0.08, "belly": 0.14, "chest": 0.09,
    "neck_width": 0.07, "thigh": 0.09, "calf": 0.07, "arm": 0.1, "jaw": 0.04,
}  # fmt: skip
TALLER = {"legs": 0.04, "trunk": 0.03, "arms": 0.04, "shoulders": 0.045, "ribs": 0.03, "foot": 0.05, "neck": 0.03}
GAIT = {
    "stride": (1.1, 0.1), "thigh_bias": (0.5, 2.5), "knee_swing": (1.0, 0.08), "knee_bend": (-2.7, 3.0),
    "toe_lift": (1.0, 0.25), "push_off": (0.9, 0.12), "toe_out": (4.0, 7.0), "toes_uneven": (0.0, 3.0),
    "step_width": (0.049, 0.02), "knee_width": (0.076, 0.012), "swing_out": (0.011, 0.014),
    "swing": (21.5, 5.5), "swing_uneven": (1.0, 4.0), "arm_bias": (0.1, 4.0), "arm_lag": (-0.016, 0.03),
    "elbow": (11.7, 7.0), "elbow_swing": (0.59, 0.4), "arm_out": (10.6, 2.6), "arms_uneven": (0.0, 1.3),
    "forearm_out": (2.0, 5.0), "swing_across": (6.0, 5.0),
    "lean": (-1.2, 2.5), "tilt": (0.0, 1.1), "sway": (0.018, 0.008), "rock": (0.6, 0.8), "bow": (0.46, 0.5),
    "twist": (3.2, 2.5), "hip_twist": (3.9, 3.0), "hip_drop": (0.006, 0.004),
    "chin": (0.028, 0.018), "head_tilt": (0.0, 0.008),
}  # fmt: skip
CURVES, HARMONICS = 3, 3  # Each person bends the thigh's, the knee's and the sole's curves in a way of their own.
HAIR = {"top": (0.01, 0.008), "sides": (0.007, 0.006), "fringe": (-0.001, 0.01), "length": (-0.05, 0.12),
        "volume": (0.65, 0.2), "out": (0.045, 0.025)}  # fmt: skip
TROUSERS = {"thigh": (0.02, 0.006), "knee": (0.019, 0.007), "cuff": (0.066, 0.009), "cuff_depth": (1.13, 0.1),
            "shoe": (0.056, 0.005), "toe": (0.031, 0.004), "heel": (0.0, 0.012), "skirt": (-0.75, 0.45)}  # fmt: skip
TOP = {"padding": (0.016, 0.007), "sleeve": (0.009, 0.006), "drape": (0.78, 0.3), "hem": (0.048, 0.055),
       "flare": (0.955, 0.05), "hem_back": (0.008, 0.012), "collar": (0.004, 0.008), "hood": (-0.06, 0.05)}  # fmt: skip
COAT = {"padding": (0.028, 0.012), "sleeve": (0.021, 0.008), "drape": (0.9, 0.2), "hem": (0.17, 0.11),
        "flare": (1.08, 0.08), "hem_back": (0.008, 0.018), "collar": (0.018, 0.012), "hood": (0.0, 0.05)}  # fmt: skip


@dataclass(frozen=True)
class Outfit:
    hair: SimpleNamespace
    trousers: SimpleNamespace
    top: SimpleNamespace


@dataclass(frozen=True)
class Person:
    body: SimpleNamespace
    gait: SimpleNamespace
    curves: np.ndarray  # [side, curve, harmonic], complex, in standard deviations.
    outfit: Outfit


def drawn(table: dict[str, tuple[float, float]], rng: np.random.Generator) -> SimpleNamespace:
    scores = rng.standard_normal(len(table)).clip(-2.5, 2.5)
    return SimpleNamespace(**{name: mean + spread * z for (name, (mean, spread)), z in zip(table.items(), scores)})


def varied(
    traits: SimpleNamespace, table: dict[str, tuple[float, float]], share: float, rng: np.random.Generator
) -> SimpleNamespace:
    """The traits on another day, which differ by this share of what people differ by."""
    around = {name: (getattr(traits, name), share * spread) for name, (_, spread) in table.items()}
    return drawn(around, rng)


def new_outfit(rng: np.random.Generator) -> Outfit:
    wears_a_coat = rng.random() < 0.1
    return Outfit(drawn(HAIR, rng), drawn(TROUSERS, rng), drawn(COAT if wears_a_coat else TOP, rng))


def new_person(rng: np.random.Generator) -> Person:
    body = drawn(BODY, rng)
    for shares, score in zip((HEAVIER, TALLER), rng.standard_normal(2).clip(-2, 3)):
        for name, share in shares.items():
            setattr(body, name, getattr(body, name) * (1 + share * score))
    both_legs, each_leg = (rng.standard_normal((sides, CURVES, HARMONICS, 2)) @ [1, 1j] for sides in (1, 2))
    return Person(body, drawn(GAIT, rng), both_legs + 0.4 * each_leg, new_outfit(rng))
