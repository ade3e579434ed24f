"""One cluster of detections, summed up. Means are taken on its small grid, and then scaled up."""

import math
from functools import cached_property

import numpy as np

from surehand.merging.resampling import Resampler
from surehand.structures.detections import DetectionBatch
from surehand.structures.observations import PartMaps, PartRecord, RoiMask, labels_and_scores
from surehand.utils.arrays import Bools, Floats


class MergedPart:
    """Maps are made only when asked for, since many clusters are dropped as repeats."""

    def __init__(self, members: DetectionBatch, samples: int, image_size: tuple[int, int]) -> None:
        """`members` share one window, and are in pass order."""
        self.members, self.samples = members, samples
        self._vectors = members.class_probs
        self.class_probs = self._vectors.mean(0)
        label, score = labels_and_scores(self.class_probs)
        self.label, self.score = int(label), float(score)
        self.novelty, self.object_id, self.held = 0.0, 0, False  # until the guards say otherwise
        self.support = len(set(members.passes.tolist())) / samples
        # The pixels whose centres lie in the window.
        left, top, right, bottom = (
            min(max(math.ceil(edge - 0.5), 0), limit)
            for edge, limit in zip(members.windows[0].tolist(), image_size[::-1] * 2, strict=True)
        )
        self._left, self._top = left, top
        xs, ys = np.arange(left + 0.5, right), np.arange(top + 0.5, bottom)
        self._pixels = Resampler(members.masks.shape[1:], members.windows[:1], xs, ys)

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

    def variance(self) -> Floats:
        spread = self.members.masks - self.mean
        return np.einsum("nij,nij->ij", spread, spread) / np.float32(len(spread))

    def cell_votes(self) -> Floats:
        return self._shares(self.members.masks > 0.5)

    @cached_property
    def shape(self) -> RoiMask:
        return RoiMask(self._left, self._top, self._pixels.single(self.mean))

    def maps(self) -> PartMaps:
        epistemic = self._pixels.single(self.variance())
        return PartMaps.of(self._left, self._top, self.shape.probability, epistemic, self._votes())

    def _votes(self) -> Floats:
        """For each pixel, the share of passes that have a member above 0.5 there.

        Every member lies between the lowest and the highest, after scaling too. So only a band
        along the contour is disputed, and only there is each member read.
        """
        by_all, by_any = (self._pixels.single(bound) > 0.5 for bound in self.members.bounds)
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


class CandidatePart(MergedPart):
    """One candidate of the `live` network, whose samples need no clustering.

    Its masks are drawn apart from its classes, so all samples make up the maps. The samples that
    chose its label give its support and its class vector, as a cluster's members would.
    """

    def __init__(self, samples: DetectionBatch, voters: Bools, image_size: tuple[int, int]) -> None:
        super().__init__(samples, len(samples), image_size)
        self._vectors = samples.class_probs[voters]
        self.class_probs, self.support = self._vectors.mean(0), float(voters.mean())
        label, score = labels_and_scores(self.class_probs)
        self.label, self.score = int(label), float(score) * self.support

    def cell_votes(self) -> Floats:
        return super().cell_votes() * np.float32(self.support)

    def _votes(self) -> Floats:
        """Counted on the small grid, which is five times as quick as at each pixel."""
        return self._pixels.single(self.cell_votes())
