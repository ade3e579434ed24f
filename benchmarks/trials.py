"""Ways to make the test photos harder, and to tell right parts from wrong ones."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from surehand import Observations
from surehand.datasets import LabelledImage
from surehand.datasets.photos import encode_window
from surehand.forecast.collect.camera import Conditions, photograph
from surehand.utils.images import read_image

# Fixed beforehand, so that each costs the model several points of F but leaves the tools visible.
DEGRADATIONS = {
    "dark": Conditions(light=0.004, exposure=1 / 50, gain=5, full_well=4000),
    "motion blur": Conditions(light=0.1, exposure=1 / 25, velocity=0.8, direction=0.6),
    "out of focus": Conditions(defocus=0.005),
    "haze": Conditions(light=0.1, gain=10, haze=0.8),
}


def degraded(rgb: np.ndarray, kind: str, seed: int = 0) -> np.ndarray:
    return photograph(rgb, DEGRADATIONS[kind], np.random.default_rng(seed))


def pasted(photo: LabelledImage, background: Path) -> np.ndarray:
    """The photo's tools, where they were, on another photo."""
    ground = cv2.resize(read_image(background), photo.size[::-1])
    alpha = cv2.GaussianBlur(photo.masks().any(0).astype(np.float32), (3, 3), 0)
    return cv2.blendLinear(photo.pixels(), ground, alpha, 1 - alpha)


def shrunk(photo: LabelledImage, factor: int) -> tuple[LabelledImage, np.ndarray]:
    """The photo at 1 / factor of its size, on a ground of the colour of its rim."""
    rgb, (height, width) = photo.pixels(), photo.size
    small, top, left = (width // factor, height // factor), height // 3, width // 4
    region = np.s_[top : top + small[1], left : left + small[0]]
    frame = np.full_like(rgb, np.median(np.concatenate([rgb[0], rgb[-1]]), 0))
    frame[region] = cv2.resize(rgb, small, interpolation=cv2.INTER_AREA)
    masks = (
        cv2.resize(each.astype("f4"), small, interpolation=cv2.INTER_AREA) > 0.5
        for each in photo.masks()
    )
    parts = [
        replace(part, rle=encode_window(mask, region, photo.size))
        for part, mask in zip(photo.parts, masks, strict=True)
        if mask.any()
    ]
    return replace(photo, parts=tuple(parts)), frame


def with_arm(
    photo: LabelledImage, arm: Path, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The photo with a cut-out arm that reaches for one of its parts, and the arm's mask."""
    rgba, (height, width) = np.asarray(Image.open(arm)), photo.size
    (rows, columns), _ = photo.parts[rng.integers(len(photo.parts))].window()
    target = np.array([columns.start + columns.stop, rows.start + rows.stop]) / 2 + rng.normal(
        0, 50, 2
    )
    hand, scale = (
        np.array(rgba.shape[1::-1]) * (0.85, 0.5),
        rng.uniform(0.5, 0.8) * width / rgba.shape[1],
    )
    affine = cv2.getRotationMatrix2D(hand.tolist(), rng.uniform(0, 360), scale)
    affine[:, 2] += target - hand
    moved = cv2.warpAffine(rgba, affine, (width, height))
    alpha = moved[..., 3] / np.float32(255)
    return cv2.blendLinear(moved[..., :3].copy(), photo.pixels(), alpha, 1 - alpha), alpha > 0.5


def right_parts(photo: LabelledImage, seen: Observations) -> np.ndarray:
    """Which parts match a true part of their class, one to one, at an IoU of 0.5."""
    ious = np.zeros((len(seen), len(photo.parts)))
    for truth, (mask, label) in enumerate(zip(photo.masks(), photo.labels(), strict=True)):
        for part, maps in enumerate(seen.maps):
            shared = np.count_nonzero(mask[maps.region] & maps.mask) * (seen.labels[part] == label)
            ious[part, truth] = shared / (np.count_nonzero(mask) + maps.area - shared)
    right, pairs = np.zeros(len(seen), bool), linear_sum_assignment(-ious * (ious >= 0.5))
    right[pairs[0]] = ious[pairs] >= 0.5
    return right
