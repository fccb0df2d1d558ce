"""Filming a posed body: perspective, then the faults of a segmentation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F

from ..masks import WIDTH, align, to_width
from .body import Body


@dataclass(frozen=True)
class Camera:
    """Where a camera stands, and how well people are cut out of its picture."""

    distance: float = 6.0  # Metres along the ground.
    pitch: float = 5.0  # Degrees by which it looks down at the walker's middle.
    roll: float = 0.0
    shear: float = 0.0  # Degrees by which people lean at the side of a wide picture.
    stretch: float = 1.0  # Width over height of a pixel.
    pixels: int = 96  # The walker's height before alignment.
    blur: int = 1  # Radius in pixels.
    threshold: float = 0.5  # Lower makes people fatter.
    noise: float = 0.1  # Ragged edges.
    holes: float = 0.0  # Missed patches, from 0 to 1.
    shadow: float = 0.0  # Metres of shadow taken for feet.
    cut: float = 0.0  # The share of the body below the picture's edge.


def film(body: Body, yaw: np.ndarray, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    """Aligned uint8 silhouettes [t, 64, 44] of a body that heads toward `yaw` [t]."""
    masks = segment(draw(camera.pixels, *project(with_shadow(body, camera, rng), yaw, camera)), camera, rng)
    frames = align(masks[:, : round(masks.shape[1] * (1 - camera.cut))])
    return np.ascontiguousarray(to_width(frames, WIDTH))


def with_shadow(body: Body, camera: Camera, rng: np.random.Generator) -> Body:
    if not camera.shadow:
        return body
    ground = body.ends[:, :1] * [1, 0, 1] + rng.normal(0, camera.shadow / 2, (2, 3)) * [1, 0, 1]
    radii = np.full((1, 2, 3), [camera.shadow / 2, 0.012, camera.shadow / 2])
    return Body(np.concatenate([body.ends, ground], axis=1), np.concatenate([body.radii, radii]))


def project(body: Body, yaw: np.ndarray, camera: Camera) -> tuple[np.ndarray, ...]:
    """Centres (x, y) and half-axes (a, b) of every limb's end ellipses, each [t, limb, 2], y downward."""
    sin, cos = np.sin(np.radians(yaw))[:, None, None], np.cos(np.radians(yaw))[:, None, None]
    down, level = np.sin(np.radians(camera.pitch)), np.cos(np.radians(camera.pitch))
    left, up, forward = np.moveaxis(body.ends - [0, 0.85, 0], -1, 0)
    near = left * sin + forward * cos
    scale = 1 / (camera.distance / level - near * level - up * down)
    x, y = (left * cos - forward * sin) * scale, (near * down - up * level) * scale
    wide, tall, deep = np.moveaxis(body.radii, -1, 0)
    a = np.hypot(wide * cos, deep * sin) * scale * camera.stretch
    b = np.hypot(tall * level, np.hypot(wide * sin, deep * cos) * down) * scale
    x, roll = x + y * np.tan(np.radians(camera.shear)), np.radians(camera.roll)
    x, y = (x * np.cos(roll) - y * np.sin(roll)) * camera.stretch, x * np.sin(roll) + y * np.cos(roll)
    top = (y - b).min(axis=(1, 2), keepdims=True)
    height = (y + b).max(axis=(1, 2), keepdims=True) - top
    return tuple((v / height).astype(np.float32) for v in (x, y - top, a, b))


def draw(pixels: int, x: np.ndarray, y: np.ndarray, a: np.ndarray, b: np.ndarray) -> torch.Tensor:
    """Masks [t, h, w]. A limb is convex, so it covers one span of each row."""
    margin, width = 4, int(0.85 * pixels)
    rows = ((np.arange(pixels + 2 * margin) - margin + 0.5) / pixels).astype(np.float32)
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN marks the rows that a shape misses.
        half = a[..., None] * np.sqrt(1 - ((rows - y[..., None]) / b[..., None]) ** 2)
        crossings = [x[:, :, end, None] + sign * half[:, :, end] for end in (0, 1) for sign in (1, -1)]
        normal_x, normal_y = np.diff(y), -np.diff(x)
        length = np.hypot(a * normal_x, b * normal_y)
        for sign in (1, -1):  # The two tangents between the ellipses.
            edge_x, edge_y = x + sign * a * a * normal_x / length, y + sign * b * b * normal_y / length
            along = (rows - edge_y[..., :1]) / np.diff(edge_y)
            crossings.append(np.where(abs(along - 0.5) <= 0.5, edge_x[..., :1] + along * np.diff(edge_x), np.nan))
    steps = torch.zeros(len(x), len(rows), width + 1)
    for bound, step in ((np.fmin, 1.0), (np.fmax, -1.0)):
        column = torch.from_numpy(bound.reduce(crossings) * pixels + width / 2).nan_to_num_(0).transpose(1, 2)
        steps.scatter_add_(2, column.round().clamp_(0, width).long(), torch.full(column.shape, step))
    return steps.cumsum(2).clamp_(max=1)


def segment(masks: torch.Tensor, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    count, height, width = masks.shape

    def field(rows: int, columns: int, frames: int = count) -> torch.Tensor:
        coarse = torch.from_numpy(rng.standard_normal((frames, rows, columns), np.float32))
        return smoother(height, rows, 1) @ coarse @ smoother(width, columns, 1).T * 1.5

    spread = 0.6 + camera.blur
    soft = smoother(height, height, spread) @ masks @ smoother(width, width, spread).T
    soft += camera.noise * (field(24, 16) + field(8, 6, 1) / 2).clamp_(-2.5, 2.5) * (soft > 0.05)
    if camera.holes:
        soft -= (0.8 * field(20, 10, 1) + 0.6 * field(20, 10) > 2.6 - 1.4 * camera.holes).float()
    return (soft > camera.threshold).numpy() * np.uint8(255)


@cache
def smoother(size: int, source: int, spread: float) -> torch.Tensor:
    """A [size, source] matrix that resamples with a triangular kernel `spread` samples wide."""
    offset = torch.linspace(0, source - 1, size)[:, None] - torch.arange(source)
    return F.normalize((spread - offset.abs()).clamp_(min=0), p=1, dim=1)
