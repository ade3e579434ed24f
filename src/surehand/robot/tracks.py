"""One part's evidence over time.

Class and pixel probabilities are the means of Dirichlet and Beta posteriors. Each frame adds its
own probabilities as a fractional count, which is its weight. Counts fade with time and are capped,
because frames of one scene repeat each other's errors.

Evidence stays on the small grid of the model's masks, and is scaled to the frame only for output.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from surehand.arrays import Floats
from surehand.merged_part import MergedPart
from surehand.part_maps import PartMaps
from surehand.robot.camera_motion import SmallView

MEMORY = 2.0  # seconds in which a count falls to a third
MOST_COUNT = 3.0  # perfect frames
MOST_PRESENCE = 0.97


@dataclass(frozen=True, eq=False)
class Evidence:
    layers: Floats  # (3, h, w) probability, epistemic variance and votes
    placing: Floats  # (3, 3) from a cell's (column, row) to the frame's pixels
    box: Floats
    class_probs: Floats
    class_epistemic: Floats
    support: float
    count: float

    @classmethod
    def of(cls, part: MergedPart, quality: float) -> "Evidence":
        """A part counts for less in a poor frame, and when its mask or its class is unsure."""
        mean, (x1, y1, x2, y2) = part.mean, part.members.windows[0].tolist()
        across, down = (x2 - x1) / mean.shape[1], (y2 - y1) / mean.shape[0]
        placing = [[across, 0, x1 + across / 2 - 0.5], [0, down, y1 + down / 2 - 0.5], [0, 0, 1]]
        crispness = cv2.norm(mean, cv2.NORM_L2SQR) / max(cv2.norm(mean, cv2.NORM_L1), 1e-6)
        return cls(
            np.array([mean, part.variance(), part.cell_votes()]),
            np.array(placing),
            part.box(),
            part.class_probs,
            part.class_epistemic(),
            part.support,
            max(quality**2 * crispness**4 * part.score, 1e-3),
        )

    @cached_property
    def area(self) -> float:
        """Of its mask, in pixels."""
        (a, b, _), (c, d, _), _ = self.placing.tolist()
        return int(np.count_nonzero(self.layers[0] > 0.5)) * abs(a * d - b * c)

    def moved(self, motion: Floats, fading: float) -> "Evidence":
        """After the view has moved. The box only shifts and zooms: turning would make it grow."""
        (a, b, x), (c, d, y), _ = motion.tolist()
        x1, y1, x2, y2 = self.box.tolist()
        u, v, half = (x1 + x2) / 2, (y1 + y2) / 2, math.hypot(a, b) / 2
        x, y, u, v = a * u + b * v + x, c * u + d * v + y, (x2 - x1) * half, (y2 - y1) * half
        box = np.array([x - u, y - v, x + u, y + v])
        return replace(self, placing=motion @ self.placing, box=box, count=self.count * fading)

    def on(
        self, placing: Floats, shape: tuple[int, ...], layer: int = 0, how: int = cv2.INTER_LINEAR
    ) -> Any:
        """A layer, read on another grid."""
        to_own = (cv2.invertAffineTransform(self.placing[:2]) @ placing)[:2]
        return cv2.warpAffine(
            self.layers[layer], to_own, shape[::-1], flags=how | cv2.WARP_INVERSE_MAP
        )

    def iou(self, other: "Evidence") -> float:
        both = (other.on(self.placing, self.layers.shape[1:]) > 0.5) & (self.layers[0] > 0.5)
        shared = int(np.count_nonzero(both)) * float(self.placing[0, 0] * self.placing[1, 1])
        return shared / max(self.area + other.area - shared, 1e-6)

    def after(self, prior: "Evidence", trust: float) -> "Evidence":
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
        shape = main.layers.shape[1:]
        # Cubic, because linear reading would blur a thin part a little more with every frame.
        probability = other.on(main.placing, shape, 0, cv2.INTER_CUBIC)
        steps = (
            np.array([probability, *(other.on(main.placing, shape, n) for n in (1, 2))])
            - main.layers
        )
        layers = main.layers + np.float32(share) * steps
        layers[1] += np.float32(share * (1 - share)) * steps[0] * steps[0]
        np.clip(layers[0], 0, 1, out=layers[0])
        step = other.class_probs - main.class_probs
        return Evidence(
            layers,
            main.placing,
            main.box + share * (other.box - main.box),
            main.class_probs + share * step,
            (1 - share) * (main.class_epistemic + share * step[:, None] * step)
            + share * other.class_epistemic,
            main.support + share * (other.support - main.support),
            min(total, MOST_COUNT),
        )

    def maps(self, image_size: tuple[int, int]) -> PartMaps:
        """At the frame's scale. What has left the frame is cut off."""
        height, width = self.layers.shape[1:]
        corners = [(x, y, 1) for x in (0, width - 1) for y in (0, height - 1)]
        xs, ys, _ = (self.placing @ np.array(corners).T).tolist()
        left, top = (
            min(max(math.ceil(min(at)), 0), side - 1)
            for at, side in ((xs, image_size[1]), (ys, image_size[0]))
        )
        right, bottom = min(max(xs), image_size[1] - 1), min(max(ys), image_size[0] - 1)
        shape = max(int(bottom) + 1 - top, 1), max(int(right) + 1 - left, 1)
        window = np.array([[1.0, 0, left], [0, 1, top], [0, 0, 1]])
        return PartMaps.of(left, top, *(self.on(window, shape, layer) for layer in range(3)))


@dataclass(eq=False)
class Track:
    number: int
    evidence: Evidence  # as it lay in `view`
    view: SmallView  # the last frame in which it was found
    found_at: float  # seconds
    presence: float  # the chance that it is still there
    motion: Floats  # (3, 3) of the view since then

    def expected(self, time: float) -> Evidence:
        return self.evidence.moved(self.motion, math.exp((self.found_at - time) / MEMORY))

    def weigh(self, ratio: float) -> None:
        """Bayes' rule. `ratio` says how much likelier this frame is with the part than without."""
        odds = ratio * self.presence / (1 - self.presence)
        self.presence = min(odds / (1 + odds), MOST_PRESENCE)
