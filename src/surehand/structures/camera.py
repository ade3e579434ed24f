"""The camera's geometry."""

import math
from dataclasses import dataclass

import numpy as np

from surehand.errors import SurehandError
from surehand.utils.arrays import Floats


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole camera's focal lengths and centre, in pixels of the undistorted image."""

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        if not (self.fx > 0 and self.fy > 0 and math.isfinite(sum(vars(self).values()))):
            raise SurehandError(
                f"Intrinsics are fx, fy, cx and cy, with fx and fy above 0: {self}."
            )

    def rays(self, pixels: Floats) -> Floats:
        """(n, 2) pixels -> (n, 3) points at a depth of 1."""
        return np.column_stack(
            [(pixels - (self.cx, self.cy)) / (self.fx, self.fy), np.ones(len(pixels))]
        )
