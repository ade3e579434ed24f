"""Dropout noise as plain arrays, so that torch and ONNX Runtime can be given the same."""

import numpy as np

from surehand.arrays import Floats

# Units at the live network's three dropout sites: two class layers, then the mask bases.
LIVE_SITE_WIDTHS = (192, 128, 16)


def live_noise(rng: np.random.Generator, samples: int, rate: float) -> Floats:
    """Inverted-dropout factors (samples, units): each row is one thinned network."""
    kept = rng.random((samples, sum(LIVE_SITE_WIDTHS)), np.float32) >= rate
    return kept / np.float32(1 - rate)
