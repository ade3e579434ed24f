"""Names for the array types in signatures. Shapes are given where each is used."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Pixels = NDArray[Any]  # uint8, which OpenCV's annotations do not keep track of
