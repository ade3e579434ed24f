"""Uncertainty for free: one pass with softened edges. Sampling has to beat this."""

import math
from dataclasses import replace

import cv2
import numpy as np

from surehand.structures.observations import Observations
from surehand.structures.part_maps import PartMaps
from surehand.utils.arguments import checks_arguments


@checks_arguments
def blurred(seen: Observations, sigma: float = 3.0, share: float = 0.25) -> Observations:
    """Mixes each probability map with `share` of its own Gaussian blur of `sigma` pixels."""
    height, width = seen.image_size
    reach = math.ceil(4 * sigma)
    softened = []
    for maps in seen.maps:
        rows, columns = maps.region
        margins = (
            (min(reach, rows.start), min(reach, height - rows.stop)),
            (min(reach, columns.start), min(reach, width - columns.stop)),
        )
        sharp, votes = np.pad(maps.probability, margins), np.pad(maps.votes, margins)
        soft = ((1 - share) * sharp + share * cv2.GaussianBlur(sharp, (0, 0), sigma)).clip(0, 1)
        left, top = maps.left - margins[1][0], maps.top - margins[0][0]
        softened.append(PartMaps(left, top, soft, soft * (1 - soft), np.zeros_like(soft), votes))
    return replace(seen, maps=tuple(softened))
