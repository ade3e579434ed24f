"""The weighted F-measure of Margolin, Zelnik-Manor and Tal (2014)."""

from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import distance_transform_edt

from surehand.errors import SurehandError
from surehand.structures.boxes import tight_boxes
from surehand.utils.arguments import checks_arguments

Edge = Literal["zero", "mirror"]

RADIUS, SIGMA = 3, 5.0  # of the Gaussian, in pixels
HALF_DISTANCE = 5.0  # a false pixel this far from the truth costs 1.5; one far away costs 2
EPSILON = float(np.finfo(np.float64).eps)
BORDERS = {"zero": cv2.BORDER_CONSTANT, "mirror": cv2.BORDER_REFLECT}


@checks_arguments
def weighted_f(
    truth: ArrayLike,
    prediction: ArrayLike,
    beta_squared: float = 1.0,
    edge: Edge = "zero",
) -> float:
    """Scores a map (H, W) in 0..1, as it is, against a binary truth. An empty truth scores 0.

    `edge` pads the Gaussian at the image's edge: Margolin's zeros, or a mirror image.
    """
    true, predicted = np.asarray(truth, bool), np.asarray(prediction)
    if true.ndim != 2 or true.shape != predicted.shape:
        raise SurehandError(
            f"Truth and prediction need one shape (H, W), not {true.shape} and {predicted.shape}."
        )
    if not true.any():
        return 0.0
    # Beyond both masks and the Gaussian's reach nothing is in error, so cropping is exact.
    margin = (-RADIUS, -RADIUS, RADIUS, RADIUS)
    x1, y1, x2, y2 = (tight_boxes(true | (predicted != 0)).astype(int) + margin).clip(0)
    true, predicted = true[y1:y2, x1:x2], predicted[y1:y2, x1:x2].astype(np.float64)
    if not (predicted.min() >= 0 and predicted.max() <= 1):
        raise SurehandError("The prediction must lie in 0..1. Divide a byte image by 255.")

    errors = np.abs(predicted - true)
    rows, columns = distance_transform_edt(~true, return_distances=False, return_indices=True)
    kernel = cv2.getGaussianKernel(2 * RADIUS + 1, SIGMA)
    smoothed = cv2.sepFilter2D(errors[rows, columns], -1, kernel, kernel, borderType=BORDERS[edge])
    hits = true.sum() - np.minimum(errors[true], smoothed[true]).sum()

    ys, xs = np.divmod(np.flatnonzero((errors > 0) & ~true), true.shape[1])
    distances = np.hypot(rows[ys, xs] - ys, columns[ys, xs] - xs)
    false_alarms = (errors[ys, xs] * (2 - 0.5 ** (distances / HALF_DISTANCE))).sum()

    recall, precision = hits / true.sum(), hits / (hits + false_alarms + EPSILON)
    product = (1 + beta_squared) * precision * recall
    return float(product / (beta_squared * precision + recall + EPSILON))
