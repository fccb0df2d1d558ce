"""Flesh, clothes and a bag on the joints, as limbs: hulls of two ellipsoids with radii (wide, tall, deep)."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from opengait_gouda.data.walkers.body import Body

from .motion import Joints, move, point
from .people import Outfit, Person

Limb = tuple[np.ndarray, np.ndarray, Any, Any]  # Two ends [t, 3], and the radii at each.


def dressed(person: Person, outfit: Outfit, bag: bool, phase: np.ndarray, rng: np.random.Generator) -> Body:
    side = rng.integers(2)
    busy = (rng.random(2) < 0.03) | ((np.arange(2) == side) & bag & (rng.random() < 0.6))
    joints = move(person, phase, busy, outfit.top.padding, rng)
    limbs = [limb for part in (_trunk, _head, _legs, _arms) for limb in part(joints, person.body, outfit)]
    if bag:
        limbs += _bag(joints, person.body, side, rng)
    ends = np.array([limb[:2] for limb in limbs]).transpose(2, 0, 1, 3)
    radii = np.empty((len(limbs), 2, 3))
    for at, limb in enumerate(limbs):
        radii[at, 0], radii[at, 1] = limb[2:]
    ground = np.minimum(joints.heel[..., 1] - 0.045, joints.toe[..., 1] - 0.028).min(0)
    ends[..., 1] -= ground[:, None, None]
    return Body(ends, radii)


def _trunk(joints: Joints, body: SimpleNamespace, outfit: Outfit) -> Iterator[Limb]:
    top, spine = outfit.top, joints.collar - joints.pelvis
    seat = joints.pelvis - point(forward=body.seat_out)
    waist = joints.pelvis + 0.33 * spine + point(forward=body.belly_out)
    chest = joints.pelvis + 0.72 * spine - point(forward=body.hunch)
    at_seat = np.array([body.hips, 0.1, body.seat]) + 0.005
    at_chest = np.array([body.ribs, 0.11, body.chest]) + top.padding
    at_waist = np.array([body.waist, 0.08, body.belly]) + top.padding
    # Loose cloth hangs straight from the chest to the seat.
    at_waist += np.clip(top.drape, 0, 1) * np.maximum((at_chest + at_seat + top.padding) / 2 - at_waist, 0)
    yield seat, waist, at_seat, at_waist
    yield waist, chest, at_waist, at_chest
    yield chest, joints.collar, at_chest, np.array([0.08, 0.04, 0.06]) + top.padding / 2
    hem = seat - point(0, top.hem, top.hem_back)
    at_hem = (at_seat + top.padding) * [top.flare, 0.2, top.flare]
    # A long hem is pushed out by the thighs.
    for hip, knee in zip(joints.hip, joints.knee):
        pushed = point(forward=(knee - hip)[:, 2] * max(top.hem, 0) * 0.9)
        yield waist, hem + pushed, at_waist, at_hem
    if top.hood > 0:
        hood = joints.collar - point(0, -0.01, 0.07)
        yield hood, hood - point(0, 0.07, 0.03), np.array([0.07, 0.03, 0.03]) + top.hood / 2, (0.07, 0.04, 0.03)


def _head(joints: Joints, body: SimpleNamespace, outfit: Outfit) -> Iterator[Limb]:
    hair, head = outfit.hair, joints.head
    skull = body.head * np.array([body.skull_width, 0.093, body.skull_depth])
    yield joints.collar, head, body.neck_width + max(outfit.top.collar, 0), body.neck_width
    yield head, head + 0.04 * joints.face - point(up=0.07 * body.head), skull, body.jaw * body.head
    crown = head + point(up=hair.top) + hair.fringe * joints.face
    yield head, crown, skull, skull + np.array([hair.sides, 0, hair.sides])
    if hair.length > 0:
        end = head - point(0, 0.03 + 1.2 * hair.length, 0.04 + hair.out + 0.2 * hair.length)
        yield head - 0.02 * joints.face, end, skull * 0.9, skull * max(hair.volume, 0.3)


def _legs(joints: Joints, body: SimpleNamespace, outfit: Outfit) -> Iterator[Limb]:
    trousers = outfit.trousers
    at_knee = body.calf + max(trousers.knee, 0)
    for hip, knee, ankle, heel, toe in zip(joints.hip, joints.knee, joints.ankle, joints.heel, joints.toe):
        calf = 0.65 * knee + 0.35 * ankle - point(forward=0.008)
        at_cuff = np.array([1, 0.6, trousers.cuff_depth]) * trousers.cuff
        at_calf = max(body.calf + 0.004, 0.65 * at_knee + 0.35 * trousers.cuff)
        yield hip, knee, np.array([1, 1, 1.1]) * (body.thigh + max(trousers.thigh, 0)), at_knee
        yield knee, calf, at_knee, at_calf
        yield calf, ankle, at_calf, at_cuff
        at_toe = trousers.shoe * 0.95, trousers.toe, 0.03
        yield heel - point(up=max(trousers.heel, 0)), toe, trousers.shoe, at_toe
    if trousers.skirt > 0:
        for hip, knee in zip(joints.hip, joints.knee):
            hem = joints.pelvis + (0.7 + 2 * trousers.skirt) * (knee - hip) * [1, 1, 0.7]
            yield joints.pelvis, hem, (body.hips, 0.05, body.seat), (1.15 * body.hips, 0.02, body.seat)


def _arms(joints: Joints, body: SimpleNamespace, outfit: Outfit) -> Iterator[Limb]:
    sleeve = body.arm + max(outfit.top.sleeve, 0)
    nape = joints.collar + point(up=body.nape - 0.06)
    for shoulder, elbow, wrist in zip(joints.shoulder, joints.elbow, joints.wrist):
        yield nape, shoulder, 0.045 + outfit.top.padding / 2, sleeve
        yield shoulder, elbow, sleeve, 0.97 * sleeve
        yield elbow, wrist, 0.97 * sleeve, 0.72 * sleeve
        yield wrist, wrist + 0.38 * (wrist - elbow), (0.028, 0.032, 0.036), 0.027


def _bag(joints: Joints, body: SimpleNamespace, side: int, rng: np.random.Generator) -> list[Limb]:
    size, kind, outward = rng.uniform(0.7, 1.35), rng.random(), 1 - 2 * side
    swing = point(forward=rng.normal(0, 0.012, len(joints.pelvis)))
    if kind < 0.25:  # On the back.
        top = joints.collar - point(0, rng.uniform(0.12, 0.28), body.chest + 0.05 * size)
        radii = size * np.array([0.14, 0.07, 0.085])
        return [(top, top - point(0, 0.22 * size, 0.02), radii * 0.8, radii)]
    if kind < 0.4:  # In the hand.
        top = joints.wrist[side] - point(up=rng.uniform(0.1, 0.22)) + swing
        radii = size * np.array([0.05, 0.03, 0.15])
        return [(top, top - point(up=0.2 * size), radii * 0.85, radii)]
    # On a strap, anywhere from the belly round to the seat.
    around = rng.normal(-0.25, 0.6)
    across, ahead = np.cos(around), np.sin(around)
    top = joints.pelvis + point(outward * (body.hips + 0.04) * across, rng.uniform(-0.08, 0.25), 0.17 * ahead) + swing
    radii = size * np.array([np.hypot(0.06 * across, 0.15 * ahead), 0.04, np.hypot(0.16 * across, 0.06 * ahead)])
    hung_from = joints.shoulder[rng.integers(2)]
    strap = hung_from, top, 0.012, radii * rng.uniform(0.1, 0.8)
    return [(top, top - point(0, size * rng.uniform(0.12, 0.22), rng.normal(0, 0.03)), radii * 0.9, radii), strap]
