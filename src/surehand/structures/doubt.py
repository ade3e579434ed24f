"""What the scores and the unsettled places say of a whole frame."""

import numpy as np

from surehand.utils.arrays import Floats

MIN_HEAT = 0.05  # an unsettled place with less is noise
TRACELESS = 0.2  # parts that a frame with some parts is taken to lose without a trace


def frame_doubt(scores: Floats, unsettled: Floats | None) -> float:
    """The expected share of wrong and missed parts. Each unsettled peak may be a missed one."""
    missed = 0.0
    if unsettled is not None:
        import cv2

        peaks = unsettled >= cv2.dilate(unsettled, np.ones((7, 7), np.uint8))
        missed = float(miss_chances(unsettled[peaks]).sum())
        if len(scores):
            missed += TRACELESS
        else:  # a bare bench leaves no trace, so a faint one counts too
            missed = max(missed, float(unsettled.max()))
    # The half part that is added keeps one faint peak on an empty bench from counting in full.
    return float((missed + (1 - scores).sum()) / (missed + max(len(scores), 0.5)))


def miss_chances(unsettled: Floats) -> Floats:
    """Squared, since training weighs the cells of parts far above the others."""
    return np.square(np.maximum(unsettled - np.float32(MIN_HEAT), 0))
