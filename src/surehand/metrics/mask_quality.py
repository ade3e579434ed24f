"""Probability-based mask quality (PMQ): the PDQ of Hall et al. (2020), on mask heat maps."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from surehand.errors import SurehandError
from surehand.metrics.calibration import tuples
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats

EPSILON = 1e-14

# Truth masks (G, H, W), their labels (G,), heat maps (D, H, W) and class vectors (D, K + 1).
SceneMasks = tuple[Iterable[Any], ArrayLike, Iterable[Any], ArrayLike]


@dataclass(frozen=True)
class MaskQuality:
    """Counts, and sums over the matched pairs. Adding two pools their scenes."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    pair_sum: float = 0.0
    spatial_sum: float = 0.0
    label_sum: float = 0.0
    foreground_sum: float = 0.0
    background_sum: float = 0.0

    def __add__(self, other: MaskQuality) -> MaskQuality:
        return MaskQuality(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def pmq(self) -> float:
        """Pair quality per match, false part and missed part. NaN if there are none of these."""
        count = self.tp + self.fp + self.fn
        return self.pair_sum / count if count else math.nan

    @property
    def ppmq(self) -> float:
        """The mean quality of a matched pair, sqrt(qs x ql)."""
        return self.pair_sum / max(self.tp, 1)

    @property
    def qs(self) -> float:
        """The mean spatial quality, fg x bg."""
        return self.spatial_sum / max(self.tp, 1)

    @property
    def ql(self) -> float:
        """The mean probability given to the true class."""
        return self.label_sum / max(self.tp, 1)

    @property
    def fg(self) -> float:
        """Falls as true pixels are given low probability."""
        return self.foreground_sum / max(self.tp, 1)

    @property
    def bg(self) -> float:
        """Falls as other pixels are given high probability."""
        return self.background_sum / max(self.tp, 1)


@checks_arguments
def pmq(scenes: Iterable[SceneMasks]) -> MaskQuality:
    """Probability-based mask quality, with all scenes pooled as one data set.

    Args:
        scenes: For each image, a tuple of its true masks (G, H, W), their labels (G,), the
            predicted heat maps (D, H, W) from 0 to 1, and their class probabilities (D, K + 1).

    Returns:
        The score as `.pmq`, from 0 to 1, with its components.
    """
    fields = ("truth_masks", "truth_labels", "heat_maps", "class_probs")
    return sum((_scene_quality(*each) for each in tuples(scenes, "scenes", fields)), MaskQuality())


def _scene_quality(
    masks: Iterable[Any], labels: ArrayLike, heat_maps: Iterable[Any], class_probs: ArrayLike
) -> MaskQuality:
    truths, shape = [], None
    for mask in masks:  # one at a time, since a large photo's masks would not fit in memory
        truths.append(np.flatnonzero(mask))
        shape = np.shape(mask)
    if not all(len(pixels) for pixels in truths):
        raise SurehandError("PMQ is undefined for an empty truth mask. Leave it out.")
    columns = []
    for heat_map in heat_maps:
        if shape not in (None, np.shape(heat_map)):
            raise SurehandError(
                f"A heat map has shape {np.shape(heat_map)}, but the truth {shape}."
            )
        columns.append(_pixel_losses(np.ravel(heat_map), truths))
    if not truths or not columns:
        return MaskQuality(fp=len(columns), fn=len(truths))

    missed, spilled = np.stack(columns, axis=-1)  # each (G, D)
    foreground, background, spatial = map(_quality, (missed, spilled, missed + spilled))
    label = np.asarray(class_probs, np.float64)[:, np.asarray(labels)].T
    pair = np.sqrt(spatial * label)
    rows, partners = linear_sum_assignment(pair, maximize=True)
    real = pair[rows, partners] > 0
    matched, tp = (rows[real], partners[real]), int(real.sum())
    sums = (float(each[matched].sum()) for each in (pair, spatial, label, foreground, background))
    return MaskQuality(tp, len(columns) - tp, len(truths) - tp, *sums)


def _pixel_losses(heat: Floats, truths: list[Any]) -> Floats:
    """(2, G) log loss inside and outside each truth, per pixel of that truth."""
    if not (heat.min() >= 0 and heat.max() <= 1):
        raise SurehandError("Heat maps must hold probabilities in 0..1.")

    def as_background(values: Floats) -> float:
        return -np.log(1 - values[values > 0].astype(np.float64) + EPSILON).sum()

    everywhere, losses = as_background(heat), np.empty((2, len(truths)))
    for index, pixels in enumerate(truths):
        inside = heat[pixels].astype(np.float64)
        losses[0, index] = -np.log(inside + EPSILON).mean()
        losses[1, index] = (everywhere - as_background(inside)) / len(pixels)
    return losses


def _quality(loss: Floats) -> Floats:
    """Snapping to 0 is what makes a hopeless pair no match."""
    quality = np.exp(-loss)
    return np.where(quality <= 1e-8, 0, np.where(abs(quality - 1) <= 1e-5, 1, quality))
