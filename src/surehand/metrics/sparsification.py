"""Area under the sparsification error (AUSE): are the unsure pixels the wrong ones?"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import entr

from surehand.metrics.calibration import label_maps, without_plain_background
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats, Ints

STEPS = 20
REMOVED = np.arange(STEPS) / STEPS  # the shares of pixels taken away


def sparsification(truth: Ints, distribution: Floats) -> Floats | None:
    """The Brier error left as pixels are removed, as a share of its start: (2, 20).

    Row 0 removes by entropy, and row 1 by the error itself, which is the best possible.
    Takes true labels (...) and class probabilities (K + 1, ...). None if nothing is in error.
    """
    labels, probs, plain = without_plain_background(truth, distribution)
    errors, entropy = np.zeros(len(labels)), np.zeros(len(labels))
    for label, row in enumerate(map(np.float64, probs)):
        errors += np.square(row - (labels == label))
        entropy += entr(row)
    if not errors.any():
        return None
    kept = np.maximum(1, (STEPS - np.arange(STEPS)) * truth.size // STEPS)
    # One last entry, with no error and no entropy, stands for all of the plain background.
    errors, entropy, counts = np.append(errors, 0), np.append(entropy, 0), np.ones(len(errors) + 1)
    counts[-1] = plain
    curves = []
    for ranking in (entropy, errors):
        # Running totals by rank. Interpolating gives tied pixels their mean error.
        _, ties = np.unique(ranking, return_inverse=True)
        pixels, error = (
            np.append(0, np.bincount(ties, each).cumsum()) for each in (counts, errors)
        )
        curves.append(np.interp(kept, pixels, error) / kept)
    return np.array(curves) * truth.size / errors.sum()


def area_between(curves: Floats) -> float:
    gaps = curves[0] - curves[1]
    return float((gaps[:-1] + gaps[1:]).sum() / 2 / STEPS)


@checks_arguments
def ause(images: Iterable[tuple[Ints, Floats]]) -> float:
    """The area under the sparsification error, averaged over images.

    Args:
        images: For each image, its true labels (H, W) and its class probabilities (K + 1, H, W).

    Returns:
        0 if the most uncertain pixels are just the most wrong ones. NaN if no image has any error.
    """
    curves = (sparsification(*image) for image in label_maps(images))
    areas = [area_between(each) for each in curves if each is not None]
    return float(np.mean(areas)) if areas else math.nan
