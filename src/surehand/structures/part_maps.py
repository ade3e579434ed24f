"""One part's maps, cropped to where it lies in the frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surehand.structures.boxes import Region
from surehand.utils.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class RoiMask:
    """Where a part is."""

    left: int
    top: int
    probability: Floats

    @cached_property
    def region(self) -> Region:
        """Where the maps lie: `frame[maps.region]` has their shape."""
        height, width = self.probability.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @cached_property
    def mask(self) -> Bools:
        return self.probability > 0.5

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def shared_pixels(self, other: RoiMask) -> int:
        """How many pixels are in both masks."""
        (rows, columns), (its_rows, its_columns) = self.region, other.region
        height = min(rows.stop, its_rows.stop) - max(self.top, other.top)
        width = min(columns.stop, its_columns.stop) - max(self.left, other.left)
        if height <= 0 or width <= 0:
            return 0
        down, right = other.top - self.top, other.left - self.left
        own, theirs = (
            self.mask[max(down, 0) :, max(right, 0) :],
            other.mask[max(-down, 0) :, max(-right, 0) :],
        )
        return int(np.count_nonzero(own[:height, :width] & theirs[:height, :width]))


@dataclass(frozen=True, eq=False)
class PartMaps(RoiMask):
    """Where a part is, and how sure each pixel is."""

    aleatoric: Floats
    epistemic: Floats
    votes: Floats

    @classmethod
    def of(
        cls, left: int, top: int, probability: Floats, epistemic: Floats, votes: Floats
    ) -> PartMaps:
        """Deriving the aleatoric variance keeps the sum at p(1 - p), whatever was interpolated.

        `probability` and `epistemic` are taken over, and held to their bounds.
        """
        probability.clip(0, 1, out=probability)
        aleatoric = 1 - probability
        aleatoric *= probability
        np.minimum(epistemic, aleatoric, out=epistemic)
        aleatoric -= epistemic
        return cls(left, top, probability, aleatoric, epistemic, votes)
