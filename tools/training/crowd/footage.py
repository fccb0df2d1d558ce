"""One walk past a camera, with the gross faults of real segmentations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from opengait_gouda.data.masks import WIDTH, align, to_width
from opengait_gouda.data.walkers.camera import Camera, draw, project, segment, with_shadow

from .figure import dressed
from .people import COAT, TOP, Outfit, Person, drawn, new_outfit, varied

CHANGES = {"none": 0.45, "bag": 0.23, "coat": 0.26, "everything": 0.06}
HIGH_CAMERAS = 0.15  # The share that look down from a ceiling or a pole, by up to 35 degrees.
POOR_CAMERAS = 0.08  # The share whose segmentation is ragged and full of holes.
FAULTY_WALKS = 0.5  # The share with gross faults in some of their frames.


def film_walk(person: Person, yaw: float, frames: int, rng: np.random.Generator) -> np.ndarray:
    """Aligned uint8 silhouettes [frames, 64, 44], spread over the walk and over the phases of a stride."""
    change = rng.choice(list(CHANGES), p=list(CHANGES.values()))
    phase = rng.random() + (rng.permutation(frames) + rng.normal(0, 0.15, frames)) / frames
    body = dressed(person, _outfit(person.outfit, change, rng), change == "bag", phase, rng)

    camera = any_camera(rng)
    # Passing a camera changes the distance, the apparent view and the angle from above.
    walked = rng.uniform(0.05, 0.35) * np.linspace(-1, 1, frames)
    away, across = 1 - walked * np.cos(np.radians(yaw)), walked * np.sin(np.radians(yaw))
    seen_yaw = yaw + np.degrees(np.arctan2(across, away))
    farther = np.hypot(away, across)[:, None, None]
    passing = replace(camera, distance=camera.distance * farther, pitch=camera.pitch / farther)

    masks = draw(camera.pixels, *project(with_shadow(body, camera, rng), seen_yaw, passing))
    if rng.random() < FAULTY_WALKS:
        _spoil(masks, rng)
    aligned = align(segment(masks, camera, rng))
    return to_width(aligned, WIDTH) if len(aligned) == frames else film_walk(person, yaw, frames, rng)


def any_camera(rng: np.random.Generator) -> Camera:
    """Most cut people out well. A model that has only seen ragged outlines ignores the detail that real ones have."""
    poor = rng.random() < POOR_CAMERAS
    return Camera(
        distance=rng.uniform(3, 10),
        pitch=rng.uniform(0, 35 if rng.random() < HIGH_CAMERAS else 18),
        roll=rng.normal(0, 1.2),
        shear=rng.normal(0, 1.2),
        stretch=rng.normal(1.0, 0.025),
        pixels=int(rng.integers(64, 128)),
        blur=2 if poor and rng.random() < 0.5 else 1,
        threshold=rng.uniform(0.33, 0.55),
        noise=rng.uniform(0.03, 0.16 if poor else 0.1),
        holes=rng.random() if poor else 0.0,
        shadow=rng.uniform(0.05, 0.22) if rng.random() < 0.08 else 0.0,
    )


def _outfit(usual: Outfit, change: str, rng: np.random.Generator) -> Outfit:
    if change == "everything":
        return replace(new_outfit(rng), hair=usual.hair)
    # Even the same top never hangs the same way twice.
    return replace(usual, top=drawn(COAT, rng) if change == "coat" else varied(usual.top, TOP, 0.15, rng))


def _spoil(masks: torch.Tensor, rng: np.random.Generator) -> None:
    """Where clothes or hair are the colour of the wall behind, they are lost for a while. Other things are added."""
    count, height, width = masks.shape
    y, x = torch.linspace(0, 1, height)[:, None], torch.linspace(-0.5, 0.5, width) * width / height
    level = rng.choice([0.08, rng.uniform(0.2, 0.5), rng.uniform(0.5, 0.95)], p=[0.3, 0.5, 0.2])
    for frame in np.flatnonzero(rng.random(count) < rng.uniform(0.05, 0.4)):
        fault = rng.random()
        if fault < 0.12:  # The picture's edge.
            masks[frame] *= x * rng.choice([-1, 1]) < rng.uniform(0, 0.12)
            continue
        added = fault < 0.25
        across, down = (rng.normal(0, 0.15), rng.random()) if added else rng.normal([0, level], [0.04, 0.03])
        wide, tall = rng.uniform(0.02, [0.07, 0.12] if added else [0.14, 0.12])
        patch = ((x - across) / wide) ** 4 + ((y - down) / tall) ** 4 < 1
        masks[frame][patch] = float(added)
