"""Whole data sets of generated walkers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .body import new_person, pose
from .camera import Camera, film


@dataclass(frozen=True)
class Walk:
    name: str  # "subject/type/view", as in OpenGait's layout.
    frames: np.ndarray  # uint8 [t, 64, 44]
    yaw: np.ndarray  # [t]
    person: np.ndarray


def walk(
    person: np.ndarray,
    times: np.ndarray,
    yaw: np.ndarray,
    outfit: str,
    camera: Camera,
    rng: np.random.Generator,
) -> np.ndarray:
    """One frame for each of `times`. A take in which the segmentation lost a whole frame is filmed again."""
    while len(frames := film(pose(person, times, outfit, rng), yaw, camera, rng)) < len(times):
        pass
    return frames


def any_camera(rng: np.random.Generator, pitch: float = 16.0, roll: float = 1.5) -> Camera:
    """A camera drawn from the range that the bundled models were trained on."""
    return Camera(
        distance=rng.uniform(3, 10),
        pitch=rng.uniform(0, pitch),
        roll=rng.normal(0, roll),
        stretch=rng.normal(1.0, 0.015),
        pixels=int(rng.integers(60, 120)),
        blur=int(rng.choice([1, 2], p=[0.8, 0.2])),
        threshold=rng.uniform(0.33, 0.55),
        noise=rng.uniform(0.03, 0.16),
        holes=rng.random() if rng.random() < 0.35 else 0.0,
        shadow=rng.uniform(0.05, 0.22) if rng.random() < 0.2 else 0.0,
    )


def source_walks(people: int, walks: int, frames: int, seed: int) -> Iterator[Walk]:
    """The labelled source domain: low cameras on one side of the path, and frames spread over a stride."""
    for number in range(people):
        rng = np.random.default_rng([seed, number])
        person = new_person(rng)
        for take in range(walks):
            outfit = rng.choice(["nm", "bg", "cl"], p=[0.66, 0.17, 0.17])
            centre = rng.uniform(-12, 192)
            # Passing a camera turns the apparent view, most of all from the side.
            sweep = rng.uniform(0, 20) * np.sin(np.radians(centre))
            yaw = centre + sweep * np.linspace(-1, 1, frames)
            times = np.arange(frames) * 28 / frames
            shown = walk(person, times, yaw, outfit, any_camera(rng), rng)
            yield Walk(f"{number:05d}/{outfit}-{take:02d}/{round(centre) % 360:03d}", shown, yaw % 360, person)


# Unlike any source camera: high above, with wide pixels and a coarse, fattening segmentation.
TARGET_CAMERA = Camera(distance=4, pitch=27, stretch=1.12, pixels=72, blur=2, threshold=0.36, noise=0.06)


def camera_ring(people: int, seed: int, frames: int = 24) -> Iterator[Walk]:
    """A studio target: everybody walks twice past cameras 18 degrees apart. Folders are named as in OU-MVLP."""
    mounting = np.random.default_rng(0).uniform
    cameras = {
        view: replace(TARGET_CAMERA, pitch=mounting(18, 34), threshold=mounting(0.28, 0.45), shear=mounting(-4, 4))
        for view in range(0, 181, 18)
    }
    for number in range(people):
        rng = np.random.default_rng([seed, number, 1])
        person = new_person(rng)
        for take in range(2):
            for view, camera in cameras.items():
                yaw = np.full(frames, float(view))
                shown = walk(person, np.arange(frames) * 3.0, yaw, "nm", camera, rng)
                yield Walk(f"{number + 1:03d}/{take:02d}/{view:03d}", shown, yaw, person)


def in_the_wild(people: int, seed: int, turning: float = 0.3, frames: int = 72) -> Iterator[Walk]:
    """Two to four walks a person, in any direction. Some turn by 70 to 130 degrees around the middle."""
    for number in range(people):
        rng = np.random.default_rng([seed, number, 2])
        person = new_person(rng)
        for take in range(rng.integers(2, 5)):
            turn = rng.choice([-1, 1]) * rng.uniform(70, 130) * (rng.random() < turning)
            ramp = np.clip((np.arange(frames) - frames * rng.uniform(0.4, 0.6)) / 12 + 0.5, 0, 1)
            yaw = (rng.uniform(0, 360) + turn * ramp) % 360
            shown = walk(person, np.arange(frames, dtype=float), yaw, "nm", TARGET_CAMERA, rng)
            yield Walk(f"{number + 1:05d}/walk/take{take + 1}", shown, yaw, person)
