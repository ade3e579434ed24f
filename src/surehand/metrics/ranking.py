"""The area under the ROC curve (AUROC): does a signal rise when something is wrong?"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from surehand.utils.arrays import Floats


def auroc(events: ArrayLike, signal: ArrayLike) -> float:
    """The chance that the signal (N,) is higher for an event than for another case.

    `events` is (N,) booleans. Ties count half, so 0.5 is guessing. NaN unless both kinds occur.
    """
    return float(weighted_aurocs(events, signal, [1.0])[0])


def weighted_aurocs(events: ArrayLike, signal: ArrayLike, weights: Iterable[ArrayLike]) -> Floats:
    """The AUROC under each weighting (N,) of the cases. The signal is sorted only once."""
    happened, ranks = np.asarray(events, bool), np.unique(signal, return_inverse=True)[1]
    areas = []
    for each in weights:
        high, low = (np.bincount(ranks, kind * np.asarray(each)) for kind in (happened, ~happened))
        pairs = high.sum() * low.sum()
        areas.append(high @ (low.cumsum() - low / 2) / pairs if pairs else math.nan)
    return np.array(areas)
