"""Faults that the quality network must never be trained on.

It is surer and more often right on the faults that it knows than on a real camera's next surprise.
With these in its table, a forecaster learns what the network's answers mean on a fault that is new
to it. Each is called like those in `lens_faults`.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator

from surehand.forecast.collect.patterns import (
    blended,
    blurred,
    coordinates,
    displaced,
    distance_from_point,
    log_uniform,
    lowest,
    plus,
    ramp,
    smooth_noise,
    times,
    white_noise,
)
from surehand.utils.arrays import Pixels


def propeller(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    (xs, ys), (x, y) = coordinates(rgb.shape), rng.uniform(-0.6, 0.6, 2).tolist()
    blades = np.sin(int(rng.integers(3, 24)) * np.arctan2(ys - y, xs - x))
    return blended(rgb, rng.uniform(0, 220), lowest(blades, 0.7 * strength, rng.uniform(0, 0.8)))


def wrong_palette(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Levels are shown as the colours of a table, as from a thermal camera."""
    knots = rng.integers(256, size=(2 + int(10 * strength), 1, 3), dtype=np.uint8)
    return cv2.resize(knots, (1, 256))[:, 0].take(rgb[..., 1], 0).astype(np.uint8)


def flattened(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Local tone mapping takes out all but the edges."""
    return plus(rgb, strength * (np.float32(128) - blurred(rgb, log_uniform(rng, 0.002, 0.03))))


def dithering(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    step, side = 40 + 215 * strength, int(rng.integers(2, 9))
    repeats = [length // side + 1 for length in rgb.shape[:2]]
    screen = np.tile(rng.random((side, side, 1)), (*repeats, 1))[: len(rgb), : rgb.shape[1]]
    return (np.floor(rgb / step + screen) * step).clip(0, 255).astype(np.uint8)


def facets(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Each piece of a shattered window moves its part of the view."""
    pieces = int(rng.integers(4, 30))
    shifts = 0.08 * strength**1.5 * white_noise((pieces, pieces, 2), rng)
    field = np.asarray(cv2.resize(shifts, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST))
    return displaced(rgb, field[..., 0], field[..., 1])


def reeded_glass(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    reeds = (ramp(rgb.shape, rng) * log_uniform(rng, 10, 80)) % 1 - 0.5
    across, down = (0.08 * strength * rng.normal(size=2)).tolist()
    return displaced(rgb, across * reeds, down * reeds)


def zooming(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """The lens zooms during the exposure."""
    xs, ys = coordinates(rgb.shape)
    steps = (0.25 * strength * np.linspace(-1, 1, 7) * rng.uniform(0.5, 1)).tolist()
    return np.mean([displaced(rgb, s * xs, s * ys) for s in steps], 0).astype(np.uint8)


def rings(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Interference between two sheets of glass."""
    phase = distance_from_point(rgb.shape, rng) ** 2 * log_uniform(rng, 30, 900)
    return plus(rgb, 110 * strength * np.sin(phase[..., None] * rng.normal(1, 0.05, 3)))


def blooming(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Bright pixels flood their neighbours or, as often, dark ones do."""
    side = 3 + 2 * int(0.02 * strength * max(rgb.shape))
    spread = cv2.dilate if rng.random() < 0.5 else cv2.erode
    return np.asarray(spread(rgb, np.ones((side, side), np.uint8)), np.uint8)


def caustics(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Light that came through water, or through leaves."""
    net = np.exp(-8 * smooth_noise(rgb.shape, log_uniform(rng, 6, 50), rng) ** 2)
    return times(rgb, 1 + strength * (3 * net - 0.8))


def blotches(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    cells = log_uniform(rng, 5, 70)
    return plus(
        rgb, 90 * strength * np.dstack([smooth_noise(rgb.shape, cells, rng) for _ in "rgb"])
    )


def echoes(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """A badly terminated line repeats each edge, in turns light and dark."""
    step = int(log_uniform(rng, 0.005, 0.04) * max(rgb.shape)) + 1
    signal = rgb.astype(np.float32) - np.float32(rgb.mean())
    copies = [(-strength) ** n * np.roll(signal, n * step, 1) for n in range(1, 5)]
    return plus(rgb, np.sum(copies, 0))


def line_jitter(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    rows = white_noise((len(rgb), 1), rng)
    return displaced(rgb, 0.04 * strength**1.5 * rows, 0 * rows)


def litter(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Straw, chips or shreds blow past the lens."""
    frame, size = rgb.copy(), log_uniform(rng, 0.015, 0.08)
    tint = rng.uniform(30, 230, 3)
    for _ in range(int(0.7 * strength / size**2)):
        corners = (rng.random(2) + rng.normal(0, size, (3, 2))) * rgb.shape[1::-1]
        cv2.fillConvexPoly(frame, corners.astype(np.int32), rng.normal(tint, 30).tolist())
    return frame


def crushed_levels(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Contrast is stretched so far that only a narrow range of levels is left."""
    pivot = np.quantile(rgb[::8, ::8], rng.uniform(0.05, 0.95))
    levels = 128 + (np.arange(256) - pivot) * 40**strength
    return levels.clip(0, 255).astype(np.uint8).take(rgb)


def squeezed(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Few rows or few columns are read out, and stretched to fill the frame."""
    size = list(rgb.shape[1::-1])
    axis = int(rng.integers(2))
    size[axis] = math.ceil(size[axis] / (3 + 40 * strength))
    few = cv2.resize(rgb, size, interpolation=cv2.INTER_NEAREST)
    return np.asarray(cv2.resize(few, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST), np.uint8)


RARE_FAULTS = (
    *(propeller, wrong_palette, flattened, dithering, facets, reeded_glass, zooming, rings),
    *(blooming, caustics, blotches, echoes, line_jitter, litter, crushed_levels, squeezed),
)
