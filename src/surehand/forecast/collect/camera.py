"""A physical camera: what light, motion and air do to a scene on its way to 8-bit pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surehand.utils.arrays import Floats, Pixels

GAMMA = 2.2
FOCAL_LENGTH = 0.87  # in longer sides of the frame: a 60 degree view
SHORTEST_EXPOSURE, LONGEST_EXPOSURE = 1 / 250, 1 / 25  # seconds
READ_NOISE = 3.0  # electrons
ZOOM_STEPS = 7

_LINEAR = ((np.arange(256) / 255) ** GAMMA).astype(np.float32)


@dataclass(frozen=True)
class Conditions:
    """How one frame is taken. The defaults leave a photo as it is, but for a little noise."""

    light: float = 1.0  # share of the light that the photo was taken in
    exposure: float = SHORTEST_EXPOSURE  # seconds
    gain: float = 1.0
    full_well: float = 16_000  # electrons that make white; a larger sensor has less noise
    defocus: float = 0.0  # deviation of the lens blur, in longer sides of the frame
    velocity: float = 0.0  # m/s
    angular_velocity: float = 0.0  # rad/s, about the frame's vertical axis
    depth: float = 1.0  # metres to the scene
    sideways: float = 1.0  # sine of the angle between the view and the travel
    direction: float = 0.0  # radians, of the sideways travel in the frame
    haze: float = 0.0  # share of the scene's light that the air replaces with its own
    glare: float = 0.0  # peak of a lamp's flare, where white is 1


def auto_exposure(light: float, longest: float, most_gain: float) -> tuple[float, float]:
    """Exposure and gain: as light falls, a camera first exposes longer, and then amplifies."""
    exposure = min(SHORTEST_EXPOSURE / light, longest)
    return exposure, min(SHORTEST_EXPOSURE / (light * exposure), most_gain)


def photograph(scene: Pixels, conditions: Conditions, rng: np.random.Generator) -> Pixels:
    """The frame that a camera would give of a clean RGB `scene`."""
    radiance = _moved(_LINEAR[scene], conditions)
    if conditions.defocus:
        sigma = conditions.defocus * max(scene.shape)
        radiance = np.asarray(cv2.GaussianBlur(radiance, (0, 0), sigma), np.float32)
    radiance += conditions.haze * (0.8 - radiance)
    if conditions.glare:
        radiance += conditions.glare * _flare(scene.shape[:2], rng)[..., None]
    white = conditions.full_well * conditions.light * conditions.exposure / SHORTEST_EXPOSURE
    electrons = white * radiance.clip(0)
    # Photon counts are Poisson. With read noise added, a Gaussian of that variance is close.
    electrons += np.sqrt(electrons + READ_NOISE**2) * rng.standard_normal(scene.shape, np.float32)
    signal = (electrons * (conditions.gain / conditions.full_well)).clip(0, 1)
    return cv2.convertScaleAbs(cv2.pow(signal, 1 / GAMMA), alpha=255)


def cluttered(
    scene: Pixels, clear: Floats, patches: int, sources: Sequence[Pixels], rng: np.random.Generator
) -> Pixels:
    """The scene with pieces of `sources` strewn behind the boxes `clear` (N, 4)."""
    canvas, size = scene.copy(), np.array(scene.shape[:2])
    for _ in range(patches):
        source = sources[int(rng.integers(len(sources)))]
        sides = np.minimum(size.max() * rng.uniform(0.1, 0.35, 2), size).astype(int).clip(1)
        cut = (np.array(source.shape[:2]) * rng.uniform(0.2, 0.5, 2)).astype(int).clip(1)
        (y, x), (top, left) = (
            rng.integers(source.shape[:2] - cut + 1),
            rng.integers(size - sides + 1),
        )
        piece = cv2.resize(source[y : y + cut[0], x : x + cut[1]], sides[::-1].tolist())
        canvas[top : top + sides[0], left : left + sides[1]] = piece
    for x1, y1, x2, y2 in np.round(clear).astype(int).clip(0):
        canvas[y1:y2, x1:x2] = scene[y1:y2, x1:x2]
    return canvas


def _moved(radiance: Floats, conditions: Conditions) -> Floats:
    """The mean over the exposure. Travel across the view streaks it, and travel along it zooms."""
    height, width = radiance.shape[:2]
    travel = conditions.velocity * conditions.exposure / conditions.depth  # radians
    across = travel * conditions.sideways
    shift = (FOCAL_LENGTH * max(height, width)) * np.array(
        [
            across * math.cos(conditions.direction)
            + conditions.angular_velocity * conditions.exposure,
            across * math.sin(conditions.direction),
        ]
    )
    if abs(shift).max() > 0.3:
        radiance = np.asarray(cv2.filter2D(radiance, -1, _streak(shift)), np.float32)
    zoom = min(travel * math.sqrt(1 - conditions.sideways**2), 1)
    if zoom * max(height, width) < 1:
        return radiance
    total = np.zeros_like(radiance)
    for scale in 1 + zoom * np.linspace(-0.5, 0.5, ZOOM_STEPS):
        placing = cv2.getRotationMatrix2D((width / 2, height / 2), 0, scale)
        total += cv2.warpAffine(radiance, placing, (width, height), borderMode=cv2.BORDER_REFLECT)
    return total / ZOOM_STEPS


def _streak(shift: Floats) -> Floats:
    """A kernel that spreads a point evenly along `shift` (x, y), in pixels."""
    reach = np.ceil(abs(shift) / 2).astype(int)
    xs, ys = (reach + np.linspace(-0.5, 0.5, 8 * reach.max())[:, None] * shift).T
    rows, columns = (
        (1 - abs(np.arange(2 * radius + 1)[:, None] - at)).clip(0)
        for radius, at in ((reach[1], ys), (reach[0], xs))
    )
    return (np.einsum("yp,xp->yx", rows, columns) / len(xs)).astype(np.float32)


def _flare(size: tuple[int, ...], rng: np.random.Generator) -> Floats:
    centre, radius = rng.uniform(0.1, 0.9, 2) * size, rng.uniform(0.12, 0.4) * max(size)
    down, across = (
        ((np.arange(side) - at) / radius) ** 2 for side, at in zip(size, centre, strict=True)
    )
    return ((1 + down[:, None] + across) ** -2).astype(np.float32)
