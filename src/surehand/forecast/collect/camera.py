"""A physical camera: what light, motion and air do to a scene on its way to 8-bit pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surehand.forecast.collect.patterns import white_noise
from surehand.utils.arrays import Floats, Pixels

GAMMA = 2.2
FOCAL_LENGTH = 0.87  # in longer sides of the frame: a 60 degree view
SHORTEST_EXPOSURE, LONGEST_EXPOSURE = 1 / 250, 1 / 25  # seconds
READ_NOISE = 3.0  # electrons
ZOOM_DOUBLINGS = 3  # a zoom is the mean of 2 ** this many copies

_LINEAR = ((np.arange(256) / 255) ** GAMMA).astype(np.float32)
_ENCODED = (255 * np.linspace(0, 1, 2**16) ** (1 / GAMMA)).round().astype(np.uint8)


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

    @property
    def streak(self) -> tuple[float, float]:
        """How far the view slides during the exposure: x and y, in longer sides of the frame."""
        across = self.velocity / self.depth * self.sideways  # rad/s
        x = across * math.cos(self.direction) + self.angular_velocity
        y = across * math.sin(self.direction)
        return FOCAL_LENGTH * self.exposure * x, FOCAL_LENGTH * self.exposure * y

    @property
    def zoom(self) -> float:
        """The share by which the view grows during the exposure."""
        return min(self.velocity * self.exposure / self.depth * math.sqrt(1 - self.sideways**2), 1)


def auto_exposure(light: float, longest: float, most_gain: float) -> tuple[float, float]:
    """Exposure and gain: as light falls, a camera first exposes longer, and then amplifies."""
    exposure = min(SHORTEST_EXPOSURE / light, longest)
    return exposure, min(SHORTEST_EXPOSURE / (light * exposure), most_gain)


def photograph(scene: Pixels, conditions: Conditions, rng: np.random.Generator) -> Pixels:
    """The frame that a camera would give of a clean RGB `scene`."""
    radiance = _moved(np.asarray(cv2.LUT(scene, _LINEAR), np.float32), conditions)
    if conditions.defocus:
        sigma = conditions.defocus * max(scene.shape)
        radiance = np.asarray(cv2.GaussianBlur(radiance, (0, 0), sigma), np.float32)
    if conditions.haze:
        radiance += conditions.haze * (0.8 - radiance)
    if conditions.glare:
        radiance += conditions.glare * _flare(scene.shape[:2], rng)[..., None]
    white = conditions.full_well * conditions.light * conditions.exposure / SHORTEST_EXPOSURE
    electrons = np.multiply(radiance, np.float32(white), out=radiance)
    # Photon counts are Poisson. With read noise added, a Gaussian of that variance is close.
    noise = white_noise(scene.shape, rng)
    noise *= np.sqrt(abs(electrons) + READ_NOISE**2)
    scale = (len(_ENCODED) - 1) * conditions.gain / conditions.full_well
    signal = cv2.addWeighted(electrons, scale, noise, scale, 0, dtype=cv2.CV_16U)  # it saturates
    return _ENCODED.take(np.asarray(signal, np.uint16))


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
    shift = max(height, width) * np.array(conditions.streak)
    if abs(shift).max() > 0.3:
        radiance = np.asarray(cv2.filter2D(radiance, -1, _streak(shift)), np.float32)
    if conditions.zoom * max(height, width) < 1:
        return radiance
    for doubling in range(1, ZOOM_DOUBLINGS + 1):
        # The steps alternate between out and in, so that the mean stays near the scene's own size.
        scale = 1 + conditions.zoom * (-0.5) ** doubling
        affine = cv2.getRotationMatrix2D((width / 2, height / 2), 0, scale)
        radiance += cv2.warpAffine(radiance, affine, (width, height), borderMode=cv2.BORDER_REFLECT)
    return radiance / 2**ZOOM_DOUBLINGS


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
