"""One cluster of detections, summed up. Means are taken on its small grid, and then scaled up."""

import math
from functools import cached_property

import numpy as np

from surehand.merging.resampling import Resampler
from surehand.structures.detections import DetectionBatch
from surehand.structures.observations import PartRecord, labels_and_scores
from surehand.structures.part_maps import PartMaps, RoiMask
from surehand.utils.arrays import Bools, Floats

EVERY = slice(None)


class MergedPart:
    """Maps are made only when asked for, since many clusters are dropped as repeats."""

    def __init__(
        self,
        members: DetectionBatch,
        samples: int,
        image_size: tuple[int, int],
        voters: Bools | slice = EVERY,
    ) -> None:
        """`members` share one window, and are in pass order. `voters` give class and support."""
        self.members, self.samples = members, samples
        self._vectors = members.class_probs[voters]
        self.class_probs = self._vectors.mean(0)
        label, score = labels_and_scores(self.class_probs)
        self.label, self.score = int(label), float(score)
        self.novelty, self.object_id, self.held = 0.0, 0, False  # until the guards say otherwise
        self.support = len(set(members.passes[voters].tolist())) / samples
        # The pixels whose centres lie in the window.
        self._left, self._top, self._right, self._bottom = (
            min(max(math.ceil(edge - 0.5), 0), limit)
            for edge, limit in zip(members.windows[0].tolist(), image_size[::-1] * 2, strict=True)
        )

    @cached_property
    def placing(self) -> Floats:
        """(3, 3) from a cell's (column, row) to the image's pixels."""
        x1, y1, x2, y2 = self.members.windows[0].tolist()
        across, down = (x2 - x1) / self.mean.shape[1], (y2 - y1) / self.mean.shape[0]
        return np.array(
            [[across, 0, x1 + across / 2 - 0.5], [0, down, y1 + down / 2 - 0.5], [0, 0, 1]]
        )

    def box(self) -> Floats:
        return self.members.boxes.sum(0) / len(self.members)

    def class_spread(self) -> Floats:
        """S of (n, K + 1), such that S.T @ S is the covariance of the members' class vectors."""
        return (self._vectors - self.class_probs) / np.float32(len(self._vectors) ** 0.5)

    def record(self) -> PartRecord:
        sampled = self.box(), self.class_probs, self.class_spread(), self.support, self.maps()
        return PartRecord(*sampled, self.score, self.novelty, self.object_id, self.held)

    @cached_property
    def mean(self) -> Floats:
        return self.members.masks.sum(0) / np.float32(len(self.members))

    @cached_property
    def crispness(self) -> float:
        """1 for a mask of only zeros and ones, and less as it is unsure."""
        return float(np.vdot(self.mean, self.mean) / max(self.mean.sum(), 1e-6))

    @cached_property
    def variance(self) -> Floats:
        masks = self.members.masks
        squares = np.einsum("nij,nij->ij", masks, masks) / np.float32(len(masks))
        return np.maximum(squares - self.mean * self.mean, 0)

    @cached_property
    def cell_votes(self) -> Floats:
        return self._shares(self.members.masks > 0.5)

    @cached_property
    def shape(self) -> RoiMask:
        return RoiMask(self._left, self._top, self._scaled(self.mean))

    def maps(self) -> PartMaps:
        epistemic = self._scaled(self.variance)
        return PartMaps.of(self._left, self._top, self.shape.probability, epistemic, self._votes())

    @cached_property
    def _pixels(self) -> Resampler:
        xs, ys = np.arange(self._left + 0.5, self._right), np.arange(self._top + 0.5, self._bottom)
        return Resampler(self.mean.shape, self.members.windows[:1], xs, ys)

    def _scaled(self, cells: Floats) -> Floats:
        return self._pixels.single(cells)

    def _votes(self) -> Floats:
        """For each pixel, the share of passes that have a member above 0.5 there.

        Every member lies between the lowest and the highest, after scaling too. So only a band
        along the contour is disputed, and only there is each member read.
        """
        by_all, by_any = (self._scaled(bound) > 0.5 for bound in self.members.bounds)
        votes = np.multiply(by_all, np.float32(self.support), dtype=np.float32)
        disputed = np.flatnonzero(by_any ^ by_all)
        np.put(
            votes, disputed, self._shares(self._pixels.exceeds(0.5, self.members.masks, disputed))
        )
        return votes

    def _shares(self, inside: Bools) -> Floats:
        """From each member's answers (n, ...), the share of passes that say yes."""
        passes = self.members.passes
        if not (new_pass := passes[1:] != passes[:-1]).all():  # a pass votes only once
            inside = np.logical_or.reduceat(inside, np.flatnonzero(np.append(True, new_pass)))
        counts = inside.view(np.uint8).sum(0, np.min_scalar_type(self.samples))
        return counts.astype(np.float32) / np.float32(self.samples)
