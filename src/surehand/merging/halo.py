"""The small chance that a part reaches beyond the window which its samples share.

No sample can put a pixel there, yet true parts often have some. So the samples are smoothed, as in
a kernel density estimate, and their own disagreement says how much weight the kernel gets.
"""

import cv2
import numpy as np

from surehand.structures.part_maps import PartMaps, RoiMask
from surehand.utils.arrays import Floats

CELLS, MARGIN, SIGMA = 16, 3, 2.0  # a coarse grid across the window; the others are in its cells
MAX_WEIGHT = 0.1  # far below any threshold, so masks and grasps are the same without the halo


def with_halo(maps: PartMaps, mean: Floats, spread: float, image_size: tuple[int, int]) -> PartMaps:
    """The maps over a wider window. What the halo adds to the variance is epistemic.

    `mean` is the mask on its own grid, and `spread` its samples' variance for each unit of it.
    """
    height, width = maps.probability.shape
    down, across = (side * MARGIN // CELLS for side in (height, width))
    if not (down and across):
        return maps
    coarse = cv2.resize(mean, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    coarse = cv2.copyMakeBorder(coarse, *(MARGIN,) * 4, cv2.BORDER_CONSTANT)
    coarse = cv2.GaussianBlur(coarse * np.float32(min(spread, MAX_WEIGHT)), (0, 0), SIGMA)
    halo = np.asarray(cv2.resize(coarse, (width + 2 * across, height + 2 * down)), np.float32)

    left, top = maps.left - across, maps.top - down
    probability = halo[max(-top, 0) : image_size[0] - top, max(-left, 0) : image_size[1] - left]
    left, top = max(left, 0), max(top, 0)
    own = RoiMask(maps.left - left, maps.top - top, maps.probability).region
    # On a window of an array, OpenCV takes half of NumPy's time.
    cv2.max(probability[own], maps.probability, probability[own])
    aleatoric, votes = (np.zeros(probability.shape, np.float32) for _ in range(2))
    aleatoric[own], votes[own] = maps.aleatoric, maps.votes
    epistemic = 1 - probability
    epistemic *= probability
    cv2.absdiff(epistemic[own], maps.aleatoric, epistemic[own])  # rounding may go below 0
    return PartMaps(left, top, probability, aleatoric, epistemic, votes)
