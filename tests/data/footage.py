"""Generated walks as a segmenter leaves them: small, in a wide picture."""

from functools import cache

import numpy as np
from PIL import Image

from opengait_gouda.data.walkers.body import new_person
from opengait_gouda.data.walkers.camera import Camera
from opengait_gouda.data.walkers.scenes import walk


@cache
def aligned(person=0, view=90, frames=12, step=2.0):
    rng = np.random.default_rng(person)
    return walk(new_person(rng), np.arange(frames) * step, np.full(frames, view), "nm", Camera(noise=0.03), rng)


@cache
def scene(person=0):
    """bool [12, 192, 256]"""
    frames = np.kron(aligned(person) > 127, np.ones((2, 2), bool))
    return np.stack([np.pad(frame, [(40, 24), (130 - 6 * at, 38 + 6 * at)]) for at, frame in enumerate(frames)])


def white(person=0):
    return scene(person) * np.uint8(255)


def labels(values=(1, 5, 9, 19)):
    """Head, trunk, thighs and shins."""
    rows = np.arange(scene().shape[1])
    return (scene() * np.select([rows < 58, rows < 104, rows < 140], values[:3], values[3])[:, None]).astype(np.uint8)


def photographs():
    dark = np.random.default_rng(0).integers(20, 110, (*scene().shape, 3), np.uint8)
    return np.where(scene()[..., None], dark + 120, dark)


def save_images(folder, frames, name="{}.png", mode=None):
    folder.mkdir(parents=True, exist_ok=True)
    for at, frame in enumerate(frames):
        image = Image.fromarray(frame)
        (image.convert(mode) if mode else image).save(folder / name.format(at))
    return folder


def overlap(first, second):
    assert first.shape == second.shape
    first, second = first > 127, second > 127
    return (first & second).sum() / (first | second).sum()
