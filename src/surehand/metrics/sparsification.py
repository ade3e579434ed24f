"""Area under the sparsification error (AUSE): are the unsure pixels the wrong ones?"""

import math
from collections.abc import Iterable

import numpy as np

from surehand.metrics.calibration import label_maps, without_plain_background
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats, Ints

STEPS = 20
REMOVED = np.arange(STEPS) / STEPS  # the shares of pixels taken away
PIXELS_AT_ONCE = 2048  # so that the work stays in the processor's cache
TINY = 1e-37  # makes 0 log 0 come to 0, in 32 bits too


def sparsification(truth: Ints, distribution: Floats) -> Floats | None:
    """The Brier error left as pixels are removed, as a share of its start: (2, 20).

    Row 0 removes by entropy, and row 1 by the error itself, which is the best possible.
    Takes true labels (...) and class probabilities (K + 1, ...). None if nothing is in error.
    """
    labels, probs, plain = without_plain_background(truth, distribution)
    errors, entropy = np.zeros(len(labels)), np.zeros(len(labels))
    for start in range(0, len(labels), PIXELS_AT_ONCE):
        run = slice(start, start + PIXELS_AT_ONCE)
        chances = probs[:, run].astype(np.promote_types(probs.dtype, np.float32))
        entropy[run] = -np.einsum("kp,kp->p", chances, np.log(chances + TINY))
        chances -= labels[run] == np.arange(len(probs))[:, None]
        errors[run] = np.einsum("kp,kp->p", chances, chances)
    if not errors.any():
        return None
    kept = np.maximum(1, (STEPS - np.arange(STEPS)) * truth.size // STEPS)
    # The plain background has no error and no entropy, so it is the last to be removed.
    best = np.append(0, np.sort(errors).cumsum())[(kept - plain).clip(0)]
    order = np.argsort(entropy)
    ends = np.flatnonzero(np.diff(entropy[order], prepend=0, append=np.inf))  # of each run of ties
    totals = np.append(0, errors[order].cumsum())[ends]
    # Interpolating gives tied pixels their mean error.
    by_entropy = np.interp(kept, np.append(0, plain + ends), np.append(0, totals))
    return np.array([by_entropy, best]) / kept * truth.size / errors.sum()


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
