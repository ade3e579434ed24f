"""Ways to make the test photos harder, and to tell right parts from wrong ones."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from surehand import Observations
from surehand.datasets import LabelledImage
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


def auroc(rights: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> float:
    """The chance that a right part has a higher value than a wrong one, over all photos."""
    right, value = np.concatenate(rights), np.concatenate(values)
    gaps = value[right][:, None] - value[~right]
    return float(np.mean(np.sign(gaps)) + 1) / 2 if gaps.size else np.nan
