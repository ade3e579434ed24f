"""Merging the `live` network's samples, which come already sorted by candidate."""

from collections.abc import Iterable

import cv2
import numpy as np

from surehand.merging.clustering import MergeRules, ranked
from surehand.merging.halo import with_halo
from surehand.merging.merged_part import MergedPart
from surehand.structures.detections import DetectionBatch
from surehand.structures.observations import labels_and_scores
from surehand.structures.part_maps import PartMaps
from surehand.utils.arrays import Bools, Floats


def candidate_parts(
    stacks: Iterable[DetectionBatch], samples: int, image_size: tuple[int, int], rules: MergeRules
) -> list[MergedPart]:
    """The parts in stacks that each hold all samples of one candidate."""
    parts: list[MergedPart] = []
    for stack in stacks:
        label = labels_and_scores(stack.class_probs.sum(0))[0]
        voters = stack.class_probs.argmax(1) == label
        if voters.sum() >= max(min(2, samples), rules.min_support * samples):
            parts.append(CandidatePart(stack, voters, image_size))
    return ranked(parts, rules)


class CandidatePart(MergedPart):
    """One candidate of the `live` network, whose samples need no clustering.

    Its masks are drawn apart from its classes, so all samples make up the maps. The samples that
    chose its label give its support and its class vector, as a cluster's members would.
    """

    def __init__(self, samples: DetectionBatch, voters: Bools, image_size: tuple[int, int]) -> None:
        super().__init__(samples, len(samples), image_size, voters)
        self.score *= self.support
        self._image_size = image_size
        # Taken together, the three summaries read the masks from memory only once.
        _, _, votes = self.mean, self.variance, self.cell_votes
        self.cell_votes = votes * np.float32(self.support)

    def maps(self) -> PartMaps:
        maps, variance = super().maps(), self.variance
        spread = float(variance.sum()) / max(float(self.mean.sum()), 1)
        return with_halo(maps, self.mean, spread, self._image_size) if spread else maps

    def _scaled(self, cells: Floats) -> Floats:
        """Four times as quick as the resampler, whose exactness only `exceeds` needs."""
        size = self._right - self._left, self._bottom - self._top
        if not all(size):
            return np.zeros(size[::-1], np.float32)
        affine = self.placing[:2] - [[0, 0, self._left], [0, 0, self._top]]
        scaled = cv2.warpAffine(cells, affine, size, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(scaled, np.float32)

    def _votes(self) -> Floats:
        """Counted on the small grid, which is five times as quick as at each pixel."""
        return self._scaled(self.cell_votes)
