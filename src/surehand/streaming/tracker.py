"""Following parts from frame to frame, and fusing what the frames say about each.

Class and pixel probabilities are the means of Dirichlet and Beta posteriors. Each frame adds its
own probabilities as a fractional count, which is its weight. Counts fade with time and are capped,
because frames of one scene repeat each other's errors.

Evidence stays on the small grid of the model's masks, and is scaled to the frame only for output.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from surehand.merging.clustering import Merged
from surehand.merging.merged_part import MergedPart
from surehand.streaming.camera_motion import STILL, SmallView, likeness, motion_between
from surehand.structures.boxes import box_ious
from surehand.structures.observations import Observations, PartMaps, PartRecord
from surehand.utils.arrays import Floats, Pixels

MEMORY = 2.0  # seconds in which a count falls to a third
MAX_COUNT = 3.0  # perfect frames
MAX_PRESENCE = 0.97

MIN_IOU = 0.2  # of a track's expected mask and a part's, for them to be the same
# In a good frame, the past is void below the first IoU, and trusted above the second.
MOVED_IOU, STAYED_IOU = 0.65, 0.85
LONGEST_ABSENCE = 2.0  # seconds that a track is kept without being found
MAX_TRACKS = 200
# While a part is there, its place correlates more than this, in the worst frame and in the best.
ALIKE = 0.58, 0.8


@dataclass(frozen=True, eq=False)
class TrackState:
    layers: Floats  # (3, h, w) probability, epistemic variance and votes
    placing: Floats  # (3, 3) from a cell's (column, row) to the frame's pixels
    box: Floats
    class_probs: Floats
    class_spread: Floats
    support: float
    count: float

    @classmethod
    def of(cls, part: MergedPart, quality: float) -> "TrackState":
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
            part.class_spread(),
            part.support,
            max(quality**2 * crispness**4 * part.score, 1e-3),
        )

    @cached_property
    def area(self) -> float:
        """Of its mask, in pixels."""
        (a, b, _), (c, d, _), _ = self.placing.tolist()
        return int(np.count_nonzero(self.layers[0] > 0.5)) * abs(a * d - b * c)

    def moved(self, motion: Floats, fading: float) -> "TrackState":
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

    def iou(self, other: "TrackState") -> float:
        both = (other.on(self.placing, self.layers.shape[1:]) > 0.5) & (self.layers[0] > 0.5)
        shared = int(np.count_nonzero(both)) * float(self.placing[0, 0] * self.placing[1, 1])
        return shared / max(self.area + other.area - shared, 1e-6)

    def update(self, prior: "TrackState", trust: float) -> "TrackState":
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
        return TrackState(
            layers,
            main.placing,
            main.box + share * (other.box - main.box),
            main.class_probs + share * step,
            np.asarray(
                np.linalg.qr(
                    np.vstack(
                        [
                            (1 - share) ** 0.5 * main.class_spread,
                            (share - share**2) ** 0.5 * step,
                            share**0.5 * other.class_spread,
                        ]
                    ),
                    mode="r",
                )
            ),
            main.support + share * (other.support - main.support),
            min(total, MAX_COUNT),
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
    evidence: TrackState  # as it lay in `view`
    view: SmallView  # the last frame in which it was found
    found_at: float  # seconds
    presence: float  # the chance that it is still there
    motion: Floats  # (3, 3) of the view since then

    def expected(self, time: float) -> TrackState:
        return self.evidence.moved(self.motion, math.exp((self.found_at - time) / MEMORY))

    def weigh(self, ratio: float) -> None:
        """Bayes' rule. `ratio` says how much likelier this frame is with the part than without."""
        odds = ratio * self.presence / (1 - self.presence)
        self.presence = min(odds / (1 + odds), MAX_PRESENCE)


@dataclass(frozen=True)
class Fused:
    parts: Observations
    tracks: list[int]  # each part's id
    sources: list[int | None]  # each part's index in the frame's own result; None if remembered


class Fusion:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)  # never reused, even after a reset
        self.reset()

    def reset(self) -> None:
        self._tracks: list[Track] = []
        self._view: SmallView | None = None

    def update(self, rgb: Pixels, time: float, seen: Merged, quality: float) -> Fused:
        """`quality`, in 0..1, is the chance that a part which is in the frame gets found."""
        view = SmallView(rgb)
        self._follow(view, time)
        priors = {track: track.expected(time) for track in self._tracks}
        found = [TrackState.of(part, quality) for part in seen.parts]
        pairs = _pairs(priors, found)

        shown: list[tuple[TrackState, int, int | None]] = []
        for part, evidence in enumerate(found):
            if part in pairs:
                track, iou = pairs[part]
                moved = min(max((STAYED_IOU - iou) / (STAYED_IOU - MOVED_IOU), 0), 1)
                track.evidence = evidence.update(
                    priors.pop(track), 1 - min(2 * evidence.count, 1) * moved
                )
                track.view, track.found_at, track.motion = view, time, STILL
                track.presence = max(track.presence, 0.5)
                track.weigh(1 + 20 * quality)
            else:
                presence = 0.7 * quality * seen.parts[part].score  # one frame may be mistaken
                track = Track(next(self._numbers), evidence, view, time, presence, STILL)
                self._tracks.append(track)
            shown.append((track.evidence, track.number, part))
        for track, prior in priors.items():
            # A miss says little if the place looks as it did, and less still in a poor frame.
            # If it looks otherwise, the part is gone or hidden.
            alike = _likeness(track, prior, view) > np.interp(quality, (0, 1), ALIKE)
            track.weigh(max(1 - quality, 0.35) ** 0.25 if alike else 0.01)
            if track.presence > 0.5:
                shown.append((_remembered(prior, track.presence), track.number, None))
        return _fused(shown, seen)

    def _follow(self, view: SmallView, time: float) -> None:
        recent = (track for track in self._tracks if time - track.found_at <= LONGEST_ABSENCE)
        self._tracks = sorted(recent, key=lambda track: -track.found_at)[:MAX_TRACKS]
        motion = motion_between(self._view, view) if self._view and self._tracks else None
        self._view = view
        if motion is not None:
            for track in self._tracks:
                track.motion = motion @ track.motion


def _pairs(
    priors: dict[Track, TrackState], found: list[TrackState]
) -> dict[int, tuple[Track, float]]:
    """For each part that continues a track: the track, and their IoU. The best pairs go first."""
    tracks, candidates = list(priors), []
    boxes = (
        np.array([each.box for each in side]).reshape(-1, 4) for side in (priors.values(), found)
    )
    for row, part in np.argwhere(box_ious(*boxes) > MIN_IOU).tolist():
        track = tracks[row]
        if (iou := found[part].iou(priors[track])) > MIN_IOU:
            agreement = float(priors[track].class_probs @ found[part].class_probs)
            candidates.append((iou * (1 + agreement) + 0.2 * track.presence, iou, part, track))
    pairs: dict[int, tuple[Track, float]] = {}
    taken = set()
    for _, iou, part, track in sorted(candidates, key=lambda each: -each[0]):
        if part not in pairs and track not in taken:
            pairs[part] = track, iou
            taken.add(track)
    return pairs


def _likeness(track: Track, prior: TrackState, view: SmallView) -> float:
    """Over its mask, with a margin that holds the part's edges."""
    mask = prior.on(np.linalg.inv(view.shrinking), view.pixels.shape) > 0.5
    place = cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    return likeness(track.view, view, track.motion, place) if place.any() else 0


def _remembered(prior: TrackState, presence: float) -> TrackState:
    """With the chance that it has gone given to the background class."""
    class_probs = presence * prior.class_probs
    class_probs[0] += 1 - presence
    return replace(prior, class_probs=class_probs, class_spread=presence**0.5 * prior.class_spread)


def _fused(shown: list[tuple[TrackState, int, int | None]], seen: Merged) -> Fused:
    rows: list[PartRecord] = []
    numbers, sources = [], []
    for part, number, source in sorted(shown, key=lambda each: -each[0].class_probs[1:].max()):
        maps, box = (
            part.maps(seen.image_size),
            np.minimum(np.maximum(part.box, 0), seen.image_size[::-1] * 2),
        )
        if source is not None or maps.area:
            score = float(part.class_probs[1:].max())
            sampled = box, part.class_probs, part.class_spread, part.support, maps
            rows.append(PartRecord(*sampled, score, 0, len(rows), False))
            numbers.append(number)
            sources.append(source)
    return Fused(
        Observations.of(seen.class_names, seen.image_size, seen.samples, rows), numbers, sources
    )
