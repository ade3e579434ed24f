"""Following parts from frame to frame, and fusing what the frames say about each."""

import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from surehand.arrays import Pixels
from surehand.boxes import box_ious
from surehand.merging import Merged
from surehand.observations import Observations
from surehand.robot.camera_motion import STILL, SmallView, likeness, motion_between
from surehand.robot.tracks import Evidence, Track

LEAST_IOU = 0.2  # of a track's expected mask and a part's, for them to be the same
# In a good frame, the past is void below the first IoU, and trusted above the second.
MOVED_IOU, STAYED_IOU = 0.65, 0.85
LONGEST_ABSENCE = 2.0  # seconds that a track is kept without being found
MOST_TRACKS = 200
# While a part is there, its place correlates more than this, in the worst frame and in the best.
ALIKE = 0.58, 0.8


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
        found = [Evidence.of(part, quality) for part in seen.parts]
        pairs = _pairs(priors, found)

        shown: list[tuple[Evidence, int, int | None]] = []
        for part, evidence in enumerate(found):
            if part in pairs:
                track, iou = pairs[part]
                moved = min(max((STAYED_IOU - iou) / (STAYED_IOU - MOVED_IOU), 0), 1)
                track.evidence = evidence.after(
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
        self._tracks = sorted(recent, key=lambda track: -track.found_at)[:MOST_TRACKS]
        motion = motion_between(self._view, view) if self._view and self._tracks else None
        self._view = view
        if motion is not None:
            for track in self._tracks:
                track.motion = motion @ track.motion


def _pairs(priors: dict[Track, Evidence], found: list[Evidence]) -> dict[int, tuple[Track, float]]:
    """For each part that continues a track: the track, and their IoU. The best pairs go first."""
    tracks, candidates = list(priors), []
    boxes = (
        np.array([each.box for each in side]).reshape(-1, 4) for side in (priors.values(), found)
    )
    for row, part in np.argwhere(box_ious(*boxes) > LEAST_IOU).tolist():
        track = tracks[row]
        if (iou := found[part].iou(priors[track])) > LEAST_IOU:
            agreement = float(priors[track].class_probs @ found[part].class_probs)
            candidates.append((iou * (1 + agreement) + 0.2 * track.presence, iou, part, track))
    pairs: dict[int, tuple[Track, float]] = {}
    taken = set()
    for _, iou, part, track in sorted(candidates, key=lambda each: -each[0]):
        if part not in pairs and track not in taken:
            pairs[part] = track, iou
            taken.add(track)
    return pairs


def _likeness(track: Track, prior: Evidence, view: SmallView) -> float:
    """Over its mask, with a margin that holds the part's edges."""
    mask = prior.on(np.linalg.inv(view.shrinking), view.pixels.shape) > 0.5
    place = cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    return likeness(track.view, view, track.motion, place) if place.any() else 0


def _remembered(prior: Evidence, presence: float) -> Evidence:
    """With the chance that it has gone given to the background class."""
    class_probs = presence * prior.class_probs
    class_probs[0] += 1 - presence
    return replace(prior, class_probs=class_probs, class_epistemic=presence * prior.class_epistemic)


def _fused(shown: list[tuple[Evidence, int, int | None]], seen: Merged) -> Fused:
    rows, numbers, sources = [], [], []
    for part, number, source in sorted(shown, key=lambda each: -each[0].class_probs[1:].max()):
        maps, box = (
            part.maps(seen.image_size),
            np.minimum(np.maximum(part.box, 0), seen.image_size[::-1] * 2),
        )
        if source is not None or maps.area:
            rows.append((box, part.class_probs, part.class_epistemic, part.support, maps))
            numbers.append(number)
            sources.append(source)
    return Fused(
        Observations.of(seen.class_names, seen.image_size, seen.samples, rows), numbers, sources
    )
