"""How much a figure would move with other data of the same kind: a percentile bootstrap."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from surehand.utils.arrays import Floats, Ints

RESAMPLES = 1000


def resamples(units: int, count: int = RESAMPLES, seed: int = 0) -> Iterator[Ints]:
    """For each resample, how often each unit is drawn: (units,).

    A unit is what varies independently, such as a photo or a trial. The draws depend only on the
    arguments, so two figures from the same units are paired.
    """
    rng, chances = np.random.default_rng(seed), np.full(units, 1 / units)
    return (rng.multinomial(units, chances) for _ in range(count))


def resampled_sums(values: ArrayLike, count: int = RESAMPLES, seed: int = 0) -> Floats:
    """From each unit's values (units, ...) to their sums in each resample (count, ...)."""
    table = np.asarray(values, float)
    flat = table.reshape(len(table), -1)
    sums = [weights @ flat for weights in resamples(len(table), count, seed)]
    return np.reshape(sums, (count, *table.shape[1:]))


def resampled_ratio(pairs: ArrayLike) -> Floats:
    """From each unit's numerators and denominators (units, ..., 2). NaN where one sums to 0."""
    sums = resampled_sums(pairs)
    return sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan)


def interval(values: Floats) -> tuple[float, float]:
    """The middle 95% of the values that are defined."""
    defined = values[np.isfinite(values)]
    low, high = np.quantile(defined, (0.025, 0.975)) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)
