"""What goes wrong in front of the sensor.

Each fault takes an RGB frame, a strength from 0 to 1 and a generator, and gives a new frame. The
rest is drawn at random and widely, so that a fault stands for its whole family.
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
    filled,
    log_uniform,
    lowest,
    plus,
    ramp,
    region,
    smooth_noise,
    times,
)
from surehand.utils.arrays import Floats, Pixels

LONGEST_SHAKE = 0.1  # longer sides


def cover(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Tape, a finger or a cap hides the share `strength` of the view."""
    dark = log_uniform(rng, 1, 14 if strength > 0.9 else 45) * rng.normal(1, 0.1, 3)
    skin = rng.uniform(50, 220) * np.array([1, 0.7, 0.6]) ** rng.uniform(1, 4)
    colours = [dark, dark, skin]
    if strength < 0.9:  # over the whole view, these would be a bare surface
        colours += [rng.uniform(40, 250) * rng.normal(1, 0.08, 3), dark]
    shading = 1 + rng.uniform(0, 0.12) * smooth_noise(rgb.shape, 3, rng) * (rng.random() < 0.6)
    thing = times(filled(rgb.shape, colours[rng.integers(len(colours))]), shading)
    return blended(rgb, thing, region(rgb.shape, strength, rng) * min(rng.uniform(0.92, 1.3), 1))


def mud(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    size, share = rgb.shape, 0.8 * strength
    if rng.random() < 0.5:
        cells = log_uniform(rng, 4, 25)
        field = smooth_noise(size, cells, rng) + 0.25 * smooth_noise(size, 4 * cells, rng)
        mask = lowest(field, share, log_uniform(rng, 0.05, 1.2))
    else:
        splashes, radius = np.zeros(size[:2], np.uint8), log_uniform(rng, 0.02, 0.13) * max(size)
        for _ in range(math.ceil(-math.log(1 - share) * splashes.size / (3 * radius**2))):
            centre = rng.integers(size[1::-1]).tolist()
            axes = (radius * rng.uniform(0.5, 1.5, 2)).astype(int).tolist()
            cv2.ellipse(splashes, centre, axes, rng.uniform(0, 180), 0, 360, (255,), -1)
        mask = blurred(splashes, log_uniform(rng, 0.001, 0.02)) / np.float32(255)
    earth = rng.uniform(15, 140) * np.array([1, 0.78, 0.52]) ** rng.uniform(0, 1.5)
    colour = earth if rng.random() < 0.8 else rng.uniform(150, 250)  # or snow
    return blended(rgb, colour, mask * min(rng.uniform(0.7, 1.2), 1))


def smear(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Grease or mist blurs and veils a part of the view."""
    size, share = rgb.shape, min(0.25 + strength * rng.uniform(0.6, 1), 1)
    film = blurred(rgb, 0.003 + 0.025 * strength * rng.uniform(0.4, 1))
    veil = rng.uniform(0, 0.6) * strength
    film = cv2.addWeighted(film, 1 - veil, film, 0, veil * rng.uniform(140, 240)).astype(np.uint8)
    patches = lowest(smooth_noise(size, log_uniform(rng, 2, 8), rng), share, 0.8)
    return blended(rgb, film, patches if rng.random() < 0.6 else region(size, share, rng))


def droplets(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Each drop is a small lens, which shows another part of the scene."""
    size, cells = rgb.shape, log_uniform(rng, 8, 40)
    bend = rng.uniform(0.1, 0.8) / cells
    through = displaced(rgb, *(bend * smooth_noise(size, cells, rng) for _ in range(2)))
    through = cv2.convertScaleAbs(blurred(through, log_uniform(rng, 0.002, 0.015)), beta=12)
    return blended(rgb, through, lowest(smooth_noise(size, cells, rng), 0.8 * strength, 0.2))


def scratches(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Scratches, cracks or streaks of rain."""
    marks, side = np.zeros(rgb.shape[:2], np.uint8), max(rgb.shape)
    length, width = log_uniform(rng, 0.03, 0.8) * side, log_uniform(rng, 0.002, 0.01) * side
    count = min(int(0.4 * strength**1.5 * marks.size / (length * width)) + 1, 4000)
    angles = rng.uniform(0, math.pi) + rng.normal(0, rng.choice([0.05, 2]), count)
    steps = length / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    centres = rng.random((count, 2)) * rgb.shape[1::-1]
    lines = np.stack([centres - steps, centres + steps], 1).astype(np.int32)
    cv2.polylines(marks, list(lines), False, (255,), max(round(width), 1))
    opacity = blurred(marks, log_uniform(rng, 0.0005, 0.003)) * rng.uniform(0.5, 1) / 255
    return blended(rgb, rng.choice([20, 200, 245]), opacity)


def specks(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Dust, snow or spray, from a few pixels across to a few dozen."""
    field = smooth_noise(rgb.shape, log_uniform(rng, 25, 250), rng, log_uniform(rng, 0.5, 2))
    mask = lowest(field, 0.5 * strength**1.5, log_uniform(rng, 0.05, 1))
    return blended(rgb, _any_colour(rng), mask)


def mesh(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """A fence, a grille or a cloth in front of the lens."""
    size, turns = rgb.shape, log_uniform(rng, 25, 300)
    waves = [abs(np.sin(turns / 2 * ramp(size, rng))) for _ in range(2)]
    field = np.minimum(*waves) if rng.random() < 0.7 else np.maximum(*waves)
    return blended(rgb, _any_colour(rng), lowest(field, 0.65 * strength, rng.uniform(0.03, 0.6)))


def scattering(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Frost, or a ground or crazed window, sends each ray a little astray."""
    cells, reach = max(rgb.shape) / log_uniform(rng, 1, 5), 0.001 + 0.022 * strength**1.5
    return displaced(rgb, *(reach * smooth_noise(rgb.shape, cells, rng) for _ in range(2)))


def shake(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """A blur along a curved path, `shake_length` across, at uneven speed."""
    turns = rng.uniform(0, 2 * math.pi) + np.cumsum(rng.normal(0, rng.uniform(0.02, 0.3), 200))
    pace = np.exp(0.1 * np.cumsum(rng.normal(size=200)))
    path = np.cumsum(pace * np.exp(1j * turns))
    path -= path.mean()
    path *= shake_length(strength) * max(rgb.shape) / (path.std() * math.sqrt(12))
    reach = math.ceil(abs(path).max()) + 1
    kernel = np.histogram2d(path.imag, path.real, [np.arange(-reach - 0.5, reach + 1)] * 2)[0]
    return np.asarray(cv2.filter2D(rgb, -1, kernel / kernel.sum()), np.uint8)


def shake_length(strength: float) -> float:
    """In longer sides: the length of a straight streak that spreads a point as widely."""
    return float(LONGEST_SHAKE * (0.05 + 0.95 * strength**1.5))


def defocus(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """A Gaussian blur, or the flat one of an open aperture."""
    sigma = 0.001 + 0.02 * strength**1.5
    if rng.random() < 0.6:
        return blurred(rgb, sigma)
    box = (2 * round(1.7 * sigma * max(rgb.shape)) + 1,) * 2
    return np.asarray(cv2.blur(rgb, box), np.uint8)


def ghost(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """A reflection in a window, or a double image."""
    shift = (strength * 0.06 * max(rgb.shape) * rng.normal(size=2)).astype(int)
    second = np.roll(rgb, shift, (0, 1)) if rng.random() < 0.5 else cv2.flip(rgb, -1)
    share = 0.15 + 0.4 * strength
    return np.asarray(cv2.addWeighted(rgb, 1 - share, second, share, 0), np.uint8)


def warp(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Hot air, uneven glass, or a rolling shutter on a shaking mount."""
    cells = log_uniform(rng, 6, 150)
    reach = strength * 0.12 / cells**0.6
    if rng.random() < 0.35:
        wobble = np.sin(3 * cells * coordinates(rgb.shape)[1] + rng.uniform(0, 6))
        return displaced(rgb, 2 * reach * wobble, np.zeros(1, np.float32))
    return displaced(rgb, *(reach * smooth_noise(rgb.shape, cells, rng) for _ in range(2)))


def smoke(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Fog, steam or dust in the air, even or in clouds."""
    clouds = rng.uniform(0, 0.6) * smooth_noise(rgb.shape, log_uniform(rng, 2, 10), rng)
    opacity = 1 - np.exp(-3.2 * strength * np.exp(clouds * (rng.random() < 0.6)))
    return blended(rgb, rng.uniform(90, 245) * rng.normal(1, 0.04, 3), opacity)


def flare(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    distance = distance_from_point(rgb.shape, rng, 0.4) / (0.1 + 0.45 * strength)
    glow = np.exp(-(distance ** rng.uniform(1, 3)))
    return plus(rgb, (100 + 300 * strength * rng.uniform(0.5, 1)) * glow)


def overexposure(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    gain, offset = (8**strength, 0) if rng.random() < 0.75 else (1, 220 * strength)
    burnt = np.asarray(cv2.convertScaleAbs(rgb, alpha=gain, beta=offset), np.uint8)
    # Light spills from full pixels into their neighbours.
    return np.maximum(burnt, blurred(burnt, 0.006 * strength)) if rng.random() < 0.3 else burnt


def underexposure(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    levels = np.arange(256) / 255
    curve = levels * 40**-strength if rng.random() < 0.7 else levels ** (1 + 6 * strength)
    return np.asarray(cv2.LUT(rgb, (255 * curve).round().astype(np.uint8)), np.uint8)


def shadow(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Uneven light: a headlamp's beam, vignetting, or the shadows of other things."""
    size = rgb.shape
    fields = (-distance_from_point(size, rng, 0.2), ramp(size, rng), smooth_noise(size, 6, rng) / 5)
    shade = lowest(fields[rng.integers(3)], 0.3 + 0.55 * strength, log_uniform(rng, 0.02, 0.4))
    return times(rgb, 1 - (1 - 30**-strength) * shade)


def _any_colour(rng: Generator) -> Floats:
    grey = np.full(3, rng.choice([15, 90, 245]) * rng.uniform(0.7, 1.1))
    return grey if rng.random() < 0.75 else rng.uniform(0, 255, 3)
