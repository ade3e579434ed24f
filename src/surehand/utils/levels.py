"""From 16-bit, 32-bit and floating-point pixels to 8 bits, when they may not fill their type."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surehand.errors import SurehandError
from surehand.utils.arrays import Pixels

log = logging.getLogger(__name__)

WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)  # of 8, 10, 12, 14 and 16 bits
MAX_UNIT_FLOAT = 2.0  # highlights and resampling take an image in 0..1 somewhat past 1
MIN_BYTE_FLOAT = 16.0  # floats that end lower than this could be anything, such as metres
MAX_UNDERSHOOT = 0.25  # of white


class Levels:
    """Finds the value that stands for white, which few files and no ROS message state.

    Keep one for all frames of a stream, so that a darker frame stays darker. The level never
    falls, and rises only if a frame does not fit under it.
    """

    def __init__(self, white: float = 0.0) -> None:
        self.white = white  # 0 until a frame has shown it

    def fit(self, values: NDArray[Any], name: str) -> None:
        """Raises the white level as far as `values` need. `name` is for messages."""
        if values.dtype == np.uint8:
            return
        if values.dtype.kind == "f":
            values = np.nan_to_num(values, posinf=0, neginf=0)
        low, high = float(values.min()), float(values.max())
        white = self.white
        if high > white:
            white = _white_level(values, high)
        if (high > 0 and not white) or low < -MAX_UNDERSHOOT * white:
            raise SurehandError(
                f"{name} has {values.dtype.name} values in the range {low:g} to {high:g}, which "
                "is not that of a photo. Scale them to 0..1, 0..255 or 0..65535."
            )
        self.white = white

    def to_uint8(self, values: NDArray[Any], name: str) -> Pixels:
        """The same shape, with white at 255."""
        if values.dtype == np.uint8:
            return values
        before = self.white
        self.fit(values, name)
        if before and before != self.white:
            log.warning(
                "%s has values above %g, so from here on %g is white.", name, before, self.white
            )
        white = max(self.white, 1)
        if values.dtype.kind == "f":
            scaled = np.nan_to_num(values).clip(0, white).astype("f4") * (255 / white) + 0.5
        else:
            scaled = values.clip(0) >> max(int(white).bit_length() - 8, 0)
        return scaled.astype(np.uint8)


def _white_level(values: NDArray[Any], high: float) -> float:
    """0 if no usual range holds them."""
    if values.dtype.kind == "f":
        if high < MIN_BYTE_FLOAT:
            return float(high <= MAX_UNIT_FLOAT)
        return next((white for white in WHITE_LEVELS if high <= 1.25 * white), 0)
    # Eight bits that were widened to 16 show it however dark they are.
    steps = (256, 257) if values.min() < high else (257,)
    if 255 < high <= 65535 and any(not (values % step).any() for step in steps):
        return 65535
    return next((white for white in WHITE_LEVELS if high <= white), 0)
