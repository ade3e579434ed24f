"""Sequences made by moving a virtual camera over a labelled photo."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from trials import DEGRADATIONS

from surehand.datasets import LabelledImage
from surehand.forecast.collect.camera import Conditions, photograph
from surehand.metrics import weighted_f

FPS = 10
NOISY = Conditions(full_well=2000)
# 24 frames: a third of them are dark or blurred, in two stretches.
SCRIPT = [None] * 6 + ["dark"] * 4 + [None] * 6 + ["motion blur"] * 4 + [None] * 4


def moving(photo: LabelledImage, seed: int) -> Iterator[tuple[np.ndarray, dict[int, np.ndarray]]]:
    """Each frame, with the true mask of each class. The view sways, turns and zooms."""
    rng, rgb, (height, width) = np.random.default_rng(seed), photo.pixels(), photo.size
    masks, labels, phases = photo.masks(), photo.labels(), rng.uniform(0, 2 * np.pi, 4)
    truths = {k: 255 * masks[labels == k].any(0).astype(np.uint8) for k in set(labels.tolist())}
    for number, kind in enumerate(SCRIPT):
        x, y, turn, zoom = np.sin(phases + number * np.array([0.25, 0.2, 0.15, 0.1]))
        placing = cv2.getRotationMatrix2D((width / 2, height / 2), 5 * turn, 1 + 0.06 * zoom)
        placing[:, 2] += 25 * x, 20 * y
        view = cv2.warpAffine(rgb, placing, (width, height), borderMode=cv2.BORDER_REPLICATE)
        conditions = replace(DEGRADATIONS[kind], direction=phases[0]) if kind else NOISY
        moved = {k: cv2.warpAffine(m, placing, (width, height)) > 127 for k, m in truths.items()}
        yield photograph(view, conditions, rng), moved


def still(rgb: np.ndarray, frames: int, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [photograph(rgb, NOISY, rng) for _ in range(frames)]


def emptied(photo: LabelledImage) -> np.ndarray:
    """The photo with its tools painted out."""
    hole = cv2.dilate(photo.masks().any(0).astype(np.uint8), np.ones((21, 21), np.uint8))
    small = cv2.inpaint(
        photo.pixels()[::4, ::4].copy(), hole[::4, ::4].copy(), 3, cv2.INPAINT_TELEA
    )
    return np.where(hole[..., None], cv2.resize(small, photo.size[::-1]), photo.pixels())


def class_scores(truths: dict[int, np.ndarray], label_map: np.ndarray) -> list[tuple[int, float]]:
    return [(k, weighted_f(mask, label_map == k)) for k, mask in truths.items() if mask.any()]


def mean_f(scores: list[tuple[int, float]]) -> float:
    """Over frames within a class, and then over classes, as `evaluate` does."""
    labels, values = np.array(scores).T
    return float(np.mean([values[labels == k].mean() for k in np.unique(labels)]))
