"""Random fields and masks, from which faults and bare surfaces are made."""

import math
from statistics import NormalDist
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from surehand.utils.arrays import Floats, Pixels

Size = tuple[int, ...]  # height and width come first

_NORMAL = np.array([NormalDist().inv_cdf((n + 0.5) / 256) for n in range(256)], np.float32)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def white_noise(shape: Size, rng: Generator) -> Floats:
    """Normal noise in 256 steps, which is drawn several times as fast as the real thing."""
    draws = rng.bit_generator.random_raw(-(-math.prod(shape) // 8)).view(np.uint8)
    return np.asarray(cv2.LUT(draws[: math.prod(shape)].reshape(shape), _NORMAL), np.float32)


def smooth_noise(size: Size, cells: float, rng: Generator, stretch: float = 1.0) -> Floats:
    """(H, W) of about unit deviation, with `cells` independent values along the longer side."""
    step = max(size) / cells
    rows, columns = int(size[0] / step * stretch) + 2, int(size[1] / step / stretch) + 2
    coarse = white_noise((min(rows, size[0]), min(columns, size[1])), rng)
    return np.asarray(cv2.resize(coarse, size[1::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def coordinates(size: Size) -> tuple[Floats, Floats]:
    """x (1, W) and y (H, 1) from the frame's centre, in longer sides."""
    ys, xs = ((np.arange(side, dtype=np.float32) - side / 2) / max(size) for side in size[:2])
    return xs[None], ys[:, None]


def ramp(size: Size, rng: Generator) -> Floats:
    """(H, W) distance along a random direction, which often follows the frame's sides."""
    angle = rng.integers(4) * math.pi / 2 if rng.random() < 0.6 else rng.uniform(0, 2 * math.pi)
    xs, ys = coordinates(size)
    return math.cos(angle) * xs + math.sin(angle) * ys


def distance_from_point(size: Size, rng: Generator, reach: float = 0.5) -> Floats:
    """(H, W) elliptical distance from a point within `reach` longer sides of the centre."""
    (xs, ys), (x, y) = coordinates(size), rng.uniform(-reach, reach, 2).tolist()
    return np.sqrt((xs - x) ** 2 + ((ys - 0.75 * y) * log_uniform(rng, 0.5, 2)) ** 2)


def lowest(field: Floats, share: float, softness: float = 0.0) -> Floats:
    """A mask of the `share` of the frame where `field` is lowest, fading over `softness` of it."""
    if share >= 1:
        return np.ones_like(field)
    level = float(np.quantile(field[::4, ::4], share))
    return (0.5 + (level - field) / max(softness, 1e-6)).clip(0, 1)


def region(size: Size, share: float, rng: Generator) -> Floats:
    """A mask of one side, a corner or a round patch. Its edge may be sharp or out of focus."""
    kind, softness = rng.random(), log_uniform(rng, 0.01, 0.2) * (rng.random() < 0.7)
    if kind < 0.55:
        field = ramp(size, rng)
    elif kind < 0.65:
        field = np.maximum(ramp(size, rng), ramp(size, rng))
    elif kind < 0.75:
        field = abs(ramp(size, rng) - rng.uniform(-0.2, 0.2))
    else:
        field = distance_from_point(size, rng)
    if rng.random() < 0.4:
        field = field + 0.04 * smooth_noise(size, 4, rng)
    return lowest(field, share, softness)


def filled(size: Size, colour: ArrayLike) -> Pixels:
    row = np.tile(np.clip(colour, 0, 255).astype(np.uint8) * np.ones(3, np.uint8), (1, size[1], 1))
    return np.repeat(row, size[0], 0)


def blended(rgb: Pixels, other: Any, mask: Floats) -> Pixels:
    """`other`, an image or a colour, laid over `rgb` with the opacity `mask` (H, W)."""
    layer = other if np.ndim(other) == 3 else filled(rgb.shape, other)
    opacity = np.ascontiguousarray(mask, np.float32)
    return np.asarray(cv2.blendLinear(layer, rgb, opacity, 1 - opacity), np.uint8)


def plus(rgb: Pixels, levels: Floats) -> Pixels:
    """With `levels` added: (H, W, 3), or (H, W) for all three colours alike."""
    levels = np.ascontiguousarray(levels, np.float32)
    each = levels if levels.ndim == 3 else cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.add(rgb, each, dtype=cv2.CV_8U), np.uint8)


def times(rgb: Pixels, gains: Floats) -> Pixels:
    """With each pixel multiplied by its gain in `gains` (H, W)."""
    each = cv2.cvtColor(np.ascontiguousarray(gains, np.float32), cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.multiply(rgb, each, dtype=cv2.CV_8U), np.uint8)


def blurred(rgb: Pixels, sigma: float) -> Pixels:
    """A Gaussian blur of `sigma` longer sides. Three box filters cost the same at any width."""
    pixels = sigma * max(rgb.shape)
    if pixels < 3:
        return np.asarray(cv2.GaussianBlur(rgb, (0, 0), max(pixels, 0.1)), np.uint8)
    box = (2 * int(pixels) + 1,) * 2
    return np.asarray(cv2.blur(cv2.blur(cv2.blur(rgb, box), box), box), np.uint8)


def displaced(rgb: Pixels, across: Floats, down: Floats) -> Pixels:
    """Each pixel is read `across` and `down` (H, W) from its place, in longer sides."""
    side, (xs, ys) = max(rgb.shape), coordinates(rgb.shape)
    maps = ((xs + across) * side + rgb.shape[1] / 2, (ys + down) * side + rgb.shape[0] / 2)
    x, y = (np.ascontiguousarray(np.broadcast_to(m, rgb.shape[:2]), np.float32) for m in maps)
    return np.asarray(cv2.remap(rgb, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT), np.uint8)


def bare_surface(size: Size, rng: Generator) -> Pixels:
    """An empty table, mat or belt in good light: white, black, grey or coloured."""
    tones = (rng.uniform(205, 252), rng.uniform(18, 55), rng.uniform(55, 205))
    kind = int(rng.integers(4))
    colour = tones[kind] * rng.normal(1, 0.025, 3) if kind < 3 else rng.uniform(15, 230, 3)
    shading = rng.uniform(-0.25, 0.25) * ramp(size, rng)
    shading -= rng.uniform(0, 0.5) * distance_from_point(size, rng, 0.1) ** 2
    surface = times(filled(size, colour), 1 + shading * (rng.random() < 0.7))
    if rng.random() < 0.6:  # grain, a weave or scuffs
        cells, stretch = log_uniform(rng, 20, 400), log_uniform(rng, 0.2, 5)
        surface = plus(surface, log_uniform(rng, 0.5, 6) * smooth_noise(size, cells, rng, stretch))
    return surface
