"""Following parts from frame to frame, and fusing what the frames say about each."""

import itertools
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from surehand.merging.clustering import Merged
from surehand.streaming.camera_motion import (
    NO_FLOW,
    STILL,
    Flow,
    SmallView,
    box_correlation,
    correlation,
    flow_between,
    moved_box,
)
from surehand.streaming.movement import MovementDetector, Sighting
from surehand.streaming.tracks import Track, TrackState
from surehand.structures.boxes import box_ious
from surehand.structures.observations import Observations, PartRecord
from surehand.utils.arrays import Floats, Pixels

MIN_IOU = 0.2  # of a track's expected mask and a part's, for them to be the same
# In a good frame, the past is void below the first IoU, and trusted above the second.
MOVED_IOU, STAYED_IOU = 0.65, 0.85
LONGEST_ABSENCE = 2.0  # seconds that a track is kept without being found
MAX_TRACKS = 200
LIKELY = 0.2  # the presence above which a track is worth looking for
# While a part is there, its place correlates more than this, in the worst frame and in the best.
ALIKE = 0.58, 0.8
GONE = 0.5  # a box that correlates less with its past shows something else, and gets no look
HELD_SECONDS = 0.5  # for which a part stays held, since a hand may be missed in a frame


class Step(NamedTuple):
    rgb: Pixels
    view: SmallView
    flow: Flow  # from the frame before


class Shown(NamedTuple):
    state: TrackState
    track: Track
    source: int | None


@dataclass(frozen=True)
class Fused:
    parts: Observations
    tracks: list[int]  # each part's id
    sources: list[int | None]  # each part's index in the frame's own result; None if remembered
    moving: list[bool]


class Fusion:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)  # never reused, even after a reset
        self._coming: deque[Step] = deque()
        self.reset()

    def reset(self) -> None:
        self._tracks: list[Track] = []
        self._view: SmallView | None = None
        self._time, self._flow, self._movement = 0.0, NO_FLOW, MovementDetector()
        self._priors: dict[Track, TrackState] = {}

    def expect(self, rgb: Pixels) -> None:
        """Shows a frame that `follow` will be given, after the others that are expected."""
        view, before = SmallView(rgb), self._coming[-1].view if self._coming else self._view
        needed = self._tracks or self._coming  # a frame that comes first may start tracks
        flow = flow_between(before, view) if before and needed else NO_FLOW
        self._coming.append(Step(rgb, view, flow))

    def follow(self, rgb: Pixels, time: float) -> None:
        """Moves the tracks into a new frame."""
        if not self._coming or self._coming[0].rgb is not rgb:
            self._coming.clear()
            self.expect(rgb)
        (_, view, flow), before = self._coming.popleft(), self._view
        if before and (time < self._time or view.size != before.size):
            self.reset()
        recent = (track for track in self._tracks if time - track.found_at <= LONGEST_ABSENCE)
        self._tracks = sorted(recent, key=lambda track: -track.found_at)[:MAX_TRACKS]
        self._view, self._time, self._flow = view, time, flow if self._tracks else NO_FLOW
        if self._flow is not NO_FLOW:
            for track in self._tracks:
                track.motion = self._flow.motion @ track.motion
        self._priors = {track: track.expected(time) for track in self._tracks}

    def boxes(self) -> Floats:
        """(N, 4) where the tracks that are worth looking for lie in the newest frame shown."""
        view, ahead, boxes = self._view, STILL, []
        for step in self._coming:
            view, ahead = step.view, step.flow.motion @ ahead
        for track in (each for each in self._tracks if each.presence > LIKELY):
            box = moved_box(track.evidence.box, ahead @ track.motion)
            if view and box_correlation(track.view, track.evidence.box, view, box) > GONE:
                boxes.append(box)
        return np.reshape(boxes, (-1, 4))

    def update(self, seen: Merged, quality: float, travels: bool | None = None) -> Fused:
        """Adds what was found in the frame that `follow` was last given.

        Args:
            seen: The frame's parts.
            quality: The chance that a part which is in the frame gets found.
            travels: Whether the camera moves, if that is known.
        """
        view, time, priors = self._view, self._time, self._priors
        assert view is not None
        found = [TrackState.of(part, quality) for part in seen.parts]
        pairs = _pairs(priors, found)

        shown: list[Shown] = []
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
            track.held_at = time if seen.parts[part].held else track.held_at
            shown.append(Shown(track.evidence, track, part))
        objects, sightings = seen.objects.tolist(), {}
        members = zip(objects, (each.track.number for each in shown), strict=True)
        lowest = dict(sorted(members, reverse=True))
        for (_, track, _), evidence, whole in zip(shown, found, objects, strict=True):
            track.object_id = lowest[whole]
            sightings[track.number] = Sighting(evidence.box, whole, partial(evidence.place, view))
        for track, prior in priors.items():
            if track.presence <= LIKELY:  # only being found again can bring it back
                continue
            # A miss says little if the place looks as it did, and less still in a poor frame.
            # If it looks otherwise, the part is gone or hidden.
            likeness = correlation(track.view, view, track.motion, prior.place(view))
            alike = likeness > np.interp(quality, (0, 1), ALIKE)
            track.weigh(max(1 - quality, 0.35) ** 0.25 if alike else 0.01)
            if track.presence > 0.5:
                shown.append(Shown(_remembered(prior, track.presence), track, None))
        moving = self._movement.update(view, time, self._flow, sightings, travels)
        return _fused(shown, seen, time, moving)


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


def _remembered(prior: TrackState, presence: float) -> TrackState:
    """With the chance that it has gone given to the background class."""
    class_probs = presence * prior.class_probs
    class_probs[0] += 1 - presence
    spread, score = presence**0.5 * prior.class_spread, presence * prior.score
    return replace(prior, class_probs=class_probs, class_spread=spread, score=score)


def _fused(shown: list[Shown], seen: Merged, time: float, moving: set[int]) -> Fused:
    """People and unsettled places are this frame's own, and so is a rise in novelty."""
    records, numbers, sources = [], [], []
    for state, track, source in sorted(shown, key=lambda each: -each.state.score):
        maps = state.maps(seen.image_size)
        if source is None and not maps.area:
            continue
        box = np.minimum(np.maximum(state.box, 0), seen.image_size[::-1] * 2)
        novelty = max(state.novelty, 0 if source is None else seen.parts[source].novelty)
        held = time - track.held_at < HELD_SECONDS
        sampled = box, state.class_probs, state.class_spread, state.support, maps
        records.append(PartRecord(*sampled, state.score, novelty, track.object_id, held))
        numbers.append(track.number)
        sources.append(source)
    parts = Observations.of(
        seen.class_names, seen.image_size, seen.samples, records, seen.person, seen.unsettled
    )
    return Fused(parts, numbers, sources, [number in moving for number in numbers])
