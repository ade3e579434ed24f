"""Dropout noise as plain arrays, so that torch and ONNX Runtime can be given the same."""

import numpy as np

from surehand.utils.arrays import Floats

# Units at the live network's three dropout sites: two class layers, then the mask bases.
SITE_WIDTHS = (192, 128, 16)

# Paley's Hadamard matrix of order 24, without its constant column. Each column keeps its unit in
# half of the rows, and any two columns are uncorrelated.
_SQUARES = np.isin(np.arange(23), np.arange(1, 23) ** 2 % 23)
BALANCED = np.vstack([[np.roll(_SQUARES, shift) for shift in range(23)], np.ones(23, bool)])


def dropout_noise(rng: np.random.Generator, samples: int, rate: float) -> Floats:
    """Inverted-dropout factors (samples, units): each row is one thinned network.

    At a rate of 0.5, each row is still an exact dropout sample, but rows come in balanced sets of
    24. The mask logits then have their true mean and variance, whatever the seed.
    """
    if rate != 0.5:
        return (rng.random((samples, sum(SITE_WIDTHS)), np.float32) >= rate) / np.float32(1 - rate)
    sets = []
    for _ in range(-(-samples // len(BALANCED))):
        columns = np.r_[
            rng.integers(23, size=sum(SITE_WIDTHS[:2])), rng.permutation(23)[: SITE_WIDTHS[2]]
        ]
        sets.append(rng.permutation(BALANCED)[:, columns] ^ (rng.random(len(columns)) < 0.5))
    return np.concatenate(sets)[:samples] * np.float32(2)
