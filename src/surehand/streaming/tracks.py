"""One part's evidence over time.

Class and pixel probabilities are the means of Dirichlet and Beta posteriors. Each frame adds its
own probabilities as a fractional count, which is its weight. Counts fade with time and are capped,
because frames of one scene repeat each other's errors.

Evidence stays on the small grid of the model's masks, and is scaled to the frame only for output.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from surehand.merging.merged_part import MergedPart
from surehand.streaming.camera_motion import STILL, SmallView, moved_box
from surehand.structures.part_maps import PartMaps
from surehand.utils.arrays import Bools, Floats

MEMORY = 2.0  # seconds in which a count falls to a third
MAX_COUNT = 3.0  # perfect frames
MAX_PRESENCE = 0.97
MAX_SPREAD_ROWS = 128
LINEAR, CUBIC = cv2.INTER_LINEAR, cv2.INTER_CUBIC


@dataclass(frozen=True, eq=False)
class TrackState:
    layers: Sequence[Floats]  # each (h, w): probability, epistemic variance and votes
    placing: Floats  # (3, 3) from a cell's (column, row) to the frame's pixels
    box: Floats
    class_probs: Floats
    class_spread: Floats  # S, such that S.T @ S is the covariance of the class vector
    support: float
    score: float
    novelty: float
    count: float

    @classmethod
    def of(cls, part: MergedPart, quality: float) -> TrackState:
        """A part counts for less in a poor frame, and when its mask or its class is unsure."""
        return cls(
            (part.mean, part.variance, part.cell_votes),
            part.placing,
            part.box(),
            part.class_probs,
            part.class_spread(),
            part.support,
            part.score,
            part.novelty,
            max(quality**2 * part.crispness**4 * part.score, 1e-3),
        )

    @cached_property
    def area(self) -> float:
        """Of its mask, in pixels."""
        (a, b, _), (c, d, _), _ = self.placing.tolist()
        return int(np.count_nonzero(self.layers[0] > 0.5)) * abs(a * d - b * c)

    def moved(self, motion: Floats, fading: float) -> TrackState:
        """After the view has moved."""
        if motion is STILL:
            return replace(self, count=self.count * fading)
        box = moved_box(self.box, motion)
        return replace(self, placing=motion @ self.placing, box=box, count=self.count * fading)

    def on(self, placing: Floats, shape: tuple[int, ...], *ways: int) -> list[Any]:
        """The first layers, read on another grid, each with its own kind of interpolation."""
        to_own = cv2.invertAffineTransform(self.placing[:2]) @ placing
        return [
            cv2.warpAffine(layer, to_own, shape[::-1], flags=way | cv2.WARP_INVERSE_MAP)
            for layer, way in zip(self.layers, ways, strict=False)
        ]

    def place(self, view: SmallView) -> Bools:
        """Its mask on a small view, with a margin that holds the part's edges."""
        mask = self.on(view.growing, view.pixels.shape, LINEAR)[0] > 0.5
        return cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0

    def iou(self, other: TrackState) -> float:
        own = self.layers[0]
        both = cv2.min(other.on(self.placing, own.shape, LINEAR)[0], own) > 0.5
        shared = int(np.count_nonzero(both)) * float(self.placing[0, 0] * self.placing[1, 1])
        return shared / max(self.area + other.area - shared, 1e-6)

    def update(self, prior: TrackState, trust: float) -> TrackState:
        """The posterior. `trust`, in 0..1, scales the prior's count.

        Epistemic variance is that of all samples pooled. It keeps what each frame has by itself,
        and gains their disagreement, so staring cannot drive it to zero.
        """
        total = self.count + trust * prior.count
        # A poor frame's window may cut the part off, so the prior then keeps its own.
        keeps = self.count < min(0.3, total / 3)
        main, other, share = (
            (prior, self, self.count / total) if keeps else (self, prior, 1 - self.count / total)
        )
        # Cubic, because linear reading would blur a thin part a little more with every frame.
        layers = other.on(main.placing, main.layers[0].shape, CUBIC, LINEAR, LINEAR)
        disagreement = np.square(layers[0] - main.layers[0])
        for layer, own in zip(layers, main.layers, strict=True):
            cv2.addWeighted(layer, share, own, 1 - share, 0, layer)
        cv2.scaleAdd(disagreement, share * (1 - share), layers[1], layers[1])
        layers[0].clip(0, 1, out=layers[0])
        step = other.class_probs - main.class_probs
        spread = np.concatenate(
            [
                (1 - share) ** 0.5 * main.class_spread,
                share**0.5 * other.class_spread,
                (share - share**2) ** 0.5 * step[None],
            ]
        )
        return TrackState(
            layers,
            main.placing,
            main.box + share * (other.box - main.box),
            main.class_probs + share * step,
            np.asarray(np.linalg.qr(spread, "r")) if len(spread) > MAX_SPREAD_ROWS else spread,
            main.support + share * (other.support - main.support),
            main.score + share * (other.score - main.score),
            main.novelty + share * (other.novelty - main.novelty),
            min(total, MAX_COUNT),
        )

    def maps(self, image_size: tuple[int, int]) -> PartMaps:
        """At the frame's scale. What has left the frame is cut off."""
        height, width = self.layers[0].shape
        corners = [(x, y, 1) for x in (0, width - 1) for y in (0, height - 1)]
        xs, ys, _ = (self.placing @ np.array(corners).T).tolist()
        left, top = (
            min(max(math.ceil(min(at)), 0), side - 1)
            for at, side in ((xs, image_size[1]), (ys, image_size[0]))
        )
        right, bottom = min(max(xs), image_size[1] - 1), min(max(ys), image_size[0] - 1)
        shape = max(int(bottom) + 1 - top, 1), max(int(right) + 1 - left, 1)
        window = np.array([[1.0, 0, left], [0, 1, top], [0, 0, 1]])
        return PartMaps.of(left, top, *self.on(window, shape, LINEAR, LINEAR, LINEAR))


@dataclass(eq=False)
class Track:
    number: int
    evidence: TrackState  # as it lay in `view`
    view: SmallView  # the last frame in which it was found
    found_at: float  # seconds
    presence: float  # the chance that it is still there
    motion: Floats  # (3, 3) of the view since then
    object_id: int = 0  # the lowest number among the tracks of its object
    held_at: float = -math.inf  # when a person last touched that object

    def expected(self, time: float) -> TrackState:
        return self.evidence.moved(self.motion, math.exp((self.found_at - time) / MEMORY))

    def weigh(self, ratio: float) -> None:
        """Bayes' rule. `ratio` says how much likelier this frame is with the part than without."""
        odds = ratio * self.presence / (1 - self.presence)
        self.presence = min(odds / (1 + odds), MAX_PRESENCE)
