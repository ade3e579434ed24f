"""One cluster of detections, summed up. Means are taken on its small grid, and then scaled up."""

import math
from functools import cached_property

import numpy as np

from surehand.arrays import Bools, Floats
from surehand.detections import Stack
from surehand.observations import PartMaps
from surehand.resampling import Resampler


class MergedPart:
    """Maps are made only when asked for, since many clusters are dropped as repeats."""

    def __init__(self, members: Stack, samples: int, image_size: tuple[int, int]) -> None:
        """`members` share one window, and are in pass order."""
        self.members, self.samples = members, samples
        self.class_probs = members.class_probs.mean(0)
        self.support = len(set(members.passes.tolist())) / samples
        limits = image_size[::-1] * 2
        # The pixels whose centres lie in the window.
        self.left, self.top, self.right, self.bottom = (
            min(max(math.ceil(edge - 0.5), 0), limit)
            for edge, limit in zip(members.windows[0].tolist(), limits, strict=True)
        )
        xs, ys = np.arange(self.left, self.right) + 0.5, np.arange(self.top, self.bottom) + 0.5
        self.pixels = Resampler(members.masks.shape[1:], members.windows[:1], xs, ys)

    def class_epistemic(self) -> Floats:
        spread = self.members.class_probs - self.class_probs
        return spread.T @ spread / len(spread)

    @cached_property
    def mask(self) -> Bools:
        return self._probability > 0.5

    def shared_pixels(self, other: "MergedPart") -> int:
        """How many pixels are in both parts' masks."""
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        width = min(self.right, other.right) - max(self.left, other.left)
        if height <= 0 or width <= 0:
            return 0
        down, right = other.top - self.top, other.left - self.left
        mine = self.mask[max(down, 0) :, max(right, 0) :]
        theirs = other.mask[max(-down, 0) :, max(-right, 0) :]
        return int(np.count_nonzero(mine[:height, :width] & theirs[:height, :width]))

    def maps(self) -> PartMaps:
        spread, probability = self.members.masks - self._mean, self._probability
        epistemic = self._scaled(np.einsum("nij,nij->ij", spread, spread) / len(spread))
        # Deriving the aleatoric part after scaling keeps the sum at p(1 - p) in every pixel.
        aleatoric = probability * (1 - probability)
        np.minimum(epistemic, aleatoric, out=epistemic)
        aleatoric -= epistemic
        return PartMaps(self.left, self.top, probability, aleatoric, epistemic, self._votes())

    @cached_property
    def _mean(self) -> Floats:
        return self.members.masks.mean(0)

    @cached_property
    def _probability(self) -> Floats:
        return np.minimum(self._scaled(self._mean), 1)

    def _scaled(self, small: Floats) -> Floats:
        return self.pixels.grid(small[None])[0]

    def _votes(self) -> Floats:
        """For each pixel, the share of passes that have a member above 0.5 there.

        Every member lies between the lowest and the highest, after scaling too. So only a band
        along the contour is disputed, and only there is each member read.
        """
        masks, passes = self.members.masks, self.members.passes
        by_all, by_any = self.pixels.grid(np.array([masks.min(0), masks.max(0)])) > 0.5
        votes = by_all.astype(np.float32)
        votes *= self.support
        disputed = np.flatnonzero(by_any ^ by_all)
        rows = disputed // max(votes.shape[1], 1)
        inside = self.pixels.exceeds(0.5, masks, rows, disputed - rows * votes.shape[1])
        if not (new_pass := passes[1:] != passes[:-1]).all():  # a pass votes only once
            inside = np.logical_or.reduceat(inside, np.flatnonzero(np.append(True, new_pass)), 1)
        counts = np.einsum("pn->p", inside.view(np.uint8), dtype=np.min_scalar_type(self.samples))
        np.put(votes, disputed, counts / self.samples)
        return votes
