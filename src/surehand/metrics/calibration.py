"""Average calibration error (ACE): is a pixel that is 80% sure right 80% of the time?"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.errors import SurehandError
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats, Ints

BINS, MIN_PIXELS = 10, 1000


@dataclass(frozen=True)
class Reliability:
    """For each bin of confidence: pixels, their summed confidence, and how many were right."""

    sums: Floats  # (3, BINS)

    def __add__(self, other: Reliability) -> Reliability:
        return Reliability(self.sums + other.sums)

    def curve(self, least_pixels: int = MIN_PIXELS) -> Floats:
        """(2, B) the mean confidence and the accuracy of each bin that has enough pixels."""
        full = self.sums[:, self.sums[0] >= max(least_pixels, 1)]
        return full[1:] / full[0]

    def error(self, least_pixels: int = MIN_PIXELS) -> float:
        confidence, accuracy = self.curve(least_pixels)
        return float(abs(accuracy - confidence).mean()) if len(accuracy) else math.nan


def reliability(truth: Ints, distribution: Floats) -> Reliability:
    """Bins one image, from its true labels (...) and class probabilities (K + 1, ...)."""
    labels, probs, plain = without_plain_background(truth, distribution)
    confidence, right = probs.max(0), probs.argmax(0) == labels
    bins = np.minimum((confidence * BINS).astype(np.intp), BINS - 1)
    sums = np.array([np.bincount(bins, each, BINS) for each in (None, confidence, right)], float)
    sums[:, -1] += plain
    return Reliability(sums)


def without_plain_background(truth: Ints, distribution: Floats) -> tuple[Ints, Floats, int]:
    """Labels (P,), probabilities (K + 1, P), and a count of the other pixels.

    Those are background, and predicted so with certainty. They are most of an image.
    """
    if distribution.shape[1:] != truth.shape:
        raise SurehandError(
            f"Labels of shape {truth.shape} need class probabilities of shape "
            f"(K + 1, {', '.join(map(str, truth.shape))}), not {distribution.shape}."
        )
    probs = distribution.reshape(len(distribution), -1)
    others = np.flatnonzero((truth.ravel() != 0) | probs[1:].any(0))
    return truth.ravel()[others], probs.take(others, axis=1), truth.size - len(others)


@checks_arguments
def ace(images: Iterable[tuple[Ints, Floats]], least_pixels: int = MIN_PIXELS) -> float:
    """The average calibration error: the mean gap between confidence and accuracy, over 10 bins.

    Args:
        images: For each image, its true labels (H, W) and its class probabilities (K + 1, H, W).
        least_pixels: A bin with fewer is left out.

    Returns:
        From 0, which is perfect, to 1. NaN if no bin has enough pixels.
    """
    nothing = Reliability(np.zeros((3, BINS)))
    return sum((reliability(*image) for image in label_maps(images)), nothing).error(least_pixels)


def label_maps(images: Iterable[Any]) -> Iterator[tuple[Ints, Floats]]:
    for truth, distribution in tuples(images, "images", ("truth", "distribution")):
        yield np.asarray(truth), np.asarray(distribution)


def tuples(items: Iterable[Any], name: str, fields: Sequence[str]) -> Iterator[Sequence[Any]]:
    """The items of the argument `name`, each checked to have these fields."""
    for item in items:
        if not isinstance(item, tuple | list) or len(item) != len(fields):
            raise SurehandError(f"`{name}` must be a list of tuples ({', '.join(fields)}).")
        yield item
