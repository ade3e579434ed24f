"""Drawn things that have no parts: grounds, cloths, clutter and people's arms, for all training."""

import colorsys
import re
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from surehand.datasets.masked_images import PERSON, Instance, MaskedImage
from surehand.utils.arrays import Floats, Pixels

Clutter = Callable[[np.random.Generator], MaskedImage]

ARM_SIZE = 128, 320  # of its canvas. The arm comes in from the left
DARKEST_SKIN, LIGHTEST_SKIN = np.array([62, 40, 32]), np.array([245, 205, 180])


def _colour(rng: np.random.Generator) -> Floats:
    return 255 * np.array(
        colorsys.hsv_to_rgb(rng.random(), rng.random() ** 2, rng.uniform(0.06, 1))
    )


def _noise(size: tuple[int, ...], rng: np.random.Generator, most: int = 40) -> Floats:
    """Smooth noise (H, W, 1), with up to `most` bumps each way."""
    bumps = rng.standard_normal(rng.integers(2, most, 2).tolist(), np.float32)
    return np.atleast_3d(cv2.resize(bumps, size[1::-1], interpolation=cv2.INTER_CUBIC))


def draw_ground(size: tuple[int, int], rng: np.random.Generator) -> Pixels:
    """A plain or grained surface, often with mats, edges and cables on it."""
    canvas = np.full((*size, 3), _colour(rng), np.uint8)
    for _ in range(rng.integers(5)):
        centre, colour = (rng.random(2) * size[::-1]).tolist(), _colour(rng).tolist()
        sides = (max(size) * rng.uniform(0.05, 1.2, 2)).tolist()
        if rng.random() < 0.6:
            corners = cv2.boxPoints((centre, sides, rng.uniform(0, 90))).astype(np.int32)
            cv2.fillPoly(canvas, [corners], colour, cv2.LINE_AA)
        else:
            arc = cv2.ellipse2Poly([*map(int, centre)], [*map(int, sides)], 0, 0, 360, 4)
            cv2.polylines(
                canvas, [np.array(arc)], False, colour, int(rng.integers(1, 9)), cv2.LINE_AA
            )
    shade = (
        1
        + 0.1 * rng.random() * _noise(size, rng, 5)
        + 0.12 * rng.random() ** 2 * _noise(size, rng, 120)
    )
    return (canvas * shade).clip(0, 255).astype(np.uint8)


def draw_cloth(size: tuple[int, int], rng: np.random.Generator) -> MaskedImage:
    """A creased sheet over much of a view. Without it, all cloth would be someone's clothes."""
    relief = np.zeros(size, np.float32)
    for _ in range(3):  # the ridges of a noise are folds
        turn = cv2.getRotationMatrix2D((size[1] / 2, size[0] / 2), rng.uniform(0, 180), 1)
        folds = abs(_noise(size, rng, 14))
        relief += cv2.warpAffine(folds, turn, size[::-1], borderMode=cv2.BORDER_REFLECT)
    slope = cv2.Sobel(cv2.blur(relief, (3, 3)), -1, 1, 0)[..., None]
    shade = 1 + rng.uniform(0.02, 0.16) * slope / slope.std() + 0.12 * _noise(size, rng, 4)
    colour = _colour(rng) * (1 if rng.random() < 0.5 else rng.uniform(0.3, 1, 3))
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * 0.8 + rng.normal(0.1, 0.16, (4, 2))
    mask = np.zeros(size, np.uint8)
    cv2.fillPoly(mask, [(corners * size[::-1]).astype(np.int32)], (255,), cv2.LINE_AA)
    return MaskedImage((colour * shade).clip(0, 255).astype(np.uint8), [Instance(0, 0, 0, 0, mask)])


def draw_cable(rng: np.random.Generator) -> MaskedImage:
    """A coiled or trailing cable, which is as long and thin as a handle."""
    steps = np.linspace(0, 1, 120)
    bends = np.interp(steps, np.linspace(0, 1, 7), rng.normal(rng.uniform(0, 0.14), 0.07, 7))
    headings = bends.cumsum()
    path = np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(0)
    path = ((path - path.min(0)) * 144 / np.ptp(path, axis=0).max() + 8).astype(np.int32)
    mask = np.zeros((int(path[:, 1].max()) + 8, int(path[:, 0].max()) + 8), np.uint8)
    cv2.polylines(mask, [path], False, (255,), int(rng.integers(2, 8)), cv2.LINE_AA)
    colour = _colour(rng) * (0.2 if rng.random() < 0.5 else 1)
    sheen = rng.uniform(0, 40) * cv2.erode(mask, np.ones((3, 3), np.uint8))[..., None] / 255
    return MaskedImage((colour + sheen).clip(0, 255).astype(np.uint8), [Instance(0, 0, 0, 0, mask)])


def draw_scrap(texture: Pixels, rng: np.random.Generator) -> MaskedImage:
    """A random polygon of texture, so that a pasted edge does not give a part away."""
    mask = np.zeros(texture.shape[:2], np.uint8)
    corners = rng.random((rng.integers(3, 8), 2)) * (1, rng.uniform(0.1, 1)) * len(mask)
    cv2.fillPoly(mask, [cv2.convexHull(corners.astype(np.int32))], (255,), cv2.LINE_AA)
    return MaskedImage(texture, [Instance(0, 0, 0, 0, mask)])


def draw_tag(rng: np.random.Generator) -> MaskedImage:
    """A printed fiducial tag or a chequerboard. Robots' tables have them, and they look like
    screens to a model that has seen none."""
    count = int(rng.integers(3, 9))
    cells = rng.random((count, count)) < 0.5
    if rng.random() < 0.2:
        cells = np.indices(cells.shape).sum(0) % 2 > 0
    cells = np.pad(cells, int(rng.integers(3)))  # a dark frame
    cells = np.pad(cells, int(rng.integers(2)), constant_values=True)  # and the paper around it
    levels = np.where(cells, rng.uniform(140, 250), rng.uniform(5, 60)).astype(np.uint8)
    size = 96, int(rng.integers(56, 97))  # as seen at a slant
    grey = cv2.resize(levels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    mask = np.full(grey.shape, 255, np.uint8)
    return MaskedImage(np.dstack([cv2.blur(grey, (2, 2))] * 3), [Instance(0, 0, 0, 0, mask)])


def clutter_besides(class_names: Sequence[str]) -> list[Clutter]:
    """What may be strewn over scenes as background, given what the model is to find."""
    kinds = {
        draw_tag: "tag|marker|fiducial|aruco|che(ck|qu)er|chess|code",
        draw_cable: "cable|cord|wire|rope|hose",
    }
    names = " ".join(class_names)
    return [draw for draw, words in kinds.items() if not re.search(words, names, re.IGNORECASE)]


def draw_arm(rng: np.random.Generator) -> MaskedImage:
    """A forearm with an open, pointing or closed hand: bare, in a sleeve or in a glove."""
    pixels, mask = np.zeros((*ARM_SIZE, 3), np.float32), np.zeros(ARM_SIZE, np.uint8)
    light = np.append(rng.normal(0, 0.5, 2), 1)

    def limb(joints: Floats, radii: Floats, colour: Floats, folds: float) -> None:
        """A rounded, shaded body through joints (n, 2)."""
        own = np.zeros(ARM_SIZE, np.uint8)
        for i in range(len(joints) - 1):
            for share in np.linspace(0, 1, 4 + int(np.ptp(joints[i : i + 2, 0]) / 3)):
                centre = 8 * (joints[i] + share * (joints[i + 1] - joints[i]))
                radius = 8 * (radii[i] + share * (radii[i + 1] - radii[i]))
                cv2.circle(
                    own, centre.astype(int).tolist(), int(radius), (255,), -1, cv2.LINE_AA, 3
                )
        x, y, width, height = cv2.boundingRect(own)
        near = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
        inset = cv2.distanceTransform(own[near], cv2.DIST_L2, 3)
        relief = (
            np.sqrt(inset * (2 * inset.max() - inset))
            + folds * _noise(inset.shape, rng, 16)[..., 0]
        )
        down, across = np.gradient(cv2.blur(relief, (3, 3)))
        facing = (light[2] - light[0] * across - light[1] * down) / np.sqrt(1 + across**2 + down**2)
        shaded = colour * (0.55 + 0.45 * facing.clip(0, 1.2))[..., None]
        np.copyto(
            pixels[near],
            shaded,
            where=own[near][..., None] > mask[near][..., None] // 2,
            casting="unsafe",
        )
        np.maximum(mask, own, out=mask)

    skin = (DARKEST_SKIN + rng.random() * (LIGHTEST_SKIN - DARKEST_SKIN)) * rng.uniform(
        0.95, 1.05, 3
    )
    gloved, half = rng.random() < 0.3, rng.uniform(14, 19)  # half the wrist's width
    hand = _colour(rng) if gloved else skin
    wrist, elbow = np.array([195.0, 64]), np.array([-20, 64 + rng.normal(0, 12)])
    knuckles, spread, curl = (
        np.add(wrist, (52, rng.normal(0, 6))),
        rng.uniform(0, 0.25),
        rng.uniform(0.2, 1),
    )
    for place in (-1.5, -0.5, 1.5, 0.5):
        start, heading = np.add(knuckles, (-3 * abs(place), place * half * 0.68)), place * spread
        reach = (58 - 8 * abs(place)) * (curl if rng.random() < 0.8 else 1)
        turns = heading + np.array([0, rng.normal(0, 0.25)])
        steps = reach / 2 * np.column_stack([np.cos(turns), np.sin(turns)])
        limb(
            np.vstack([start, start + steps.cumsum(0)]),
            half * np.array([0.42, 0.37, 0.31]),
            hand,
            0.2,
        )
    thumb = wrist + np.array(
        [[12, -8], [32, -rng.uniform(22, 34)], [rng.uniform(45, 64), -rng.uniform(26, 52)]]
    )
    limb(thumb, half * np.array([0.7, 0.48, 0.35]), hand, 0.2)
    palm = np.array([wrist, knuckles - (14, 0)])
    if gloved:
        limb(np.array([elbow, wrist]), half * np.array([1.6, 1]), skin, 0.3)
        limb(
            np.vstack([wrist - (rng.uniform(5, 40), 0), palm]),
            half * np.array([1.15, 1.05, 1.45]),
            hand,
            1,
        )
    else:
        limb(np.vstack([elbow, palm]), half * np.array([rng.uniform(1.4, 1.9), 1, 1.4]), skin, 0.4)
    if rng.random() < 0.5:
        cuff = elbow + rng.uniform(0.3, 0.92) * (wrist - elbow)
        cloth = _colour(rng)
        limb(
            np.array([elbow, cuff]),
            half * np.array([rng.uniform(1.9, 2.6), rng.uniform(1.3, 1.9)]),
            cloth,
            3,
        )
    pixels *= 1 + 0.03 * _noise(ARM_SIZE, rng, 90)
    return MaskedImage(pixels.clip(0, 255).astype(np.uint8), [Instance(PERSON, 0, 0, 0, mask)])
