"""Which parts move by themselves, and not only because the camera does.

A part is moving if both its box and its pixels have changed since a key frame. The box alone
flickers with noise, and the pixels alone change with the light.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from surehand.streaming.camera_motion import STILL, Flow, SmallView, correlation, moved_box
from surehand.structures.boxes import box_ious
from surehand.utils.arrays import Bools, Floats

MIN_SHIFT = 0.006  # longer sides of the frame: 4 pixels of 640
PARALLAX = 0.25  # share of the view's own shift by which a tall, still part may differ from it
UNCHANGED = 0.88  # correlation
BACKGROUND = 0.12  # share of the view that a background's corners span, and an arm's do not
KEY_SECONDS = 2.0  # what moves less than MIN_SHIFT in this time is still
MAX_DRIFT = 0.1  # longer sides that the view may shift before the key frame is renewed
SETTLING = 0.25, 1.0  # seconds of rest before a fast and a slow part count as still


class Sighting(NamedTuple):
    box: Floats
    object: int  # equal for the parts of one object
    place: Callable[[], Bools]  # its mask on the small view, which is seldom needed


class MovementDetector:
    def __init__(self) -> None:
        self._key: SmallView | None = None
        self._key_time = 0.0
        self._boxes: dict[int, Floats] = {}  # of each track in the key frame
        self._motion: Floats = STILL  # of the camera since then
        self._settled_at: dict[int, float] = {}

    def update(
        self,
        view: SmallView,
        time: float,
        flow: Flow,
        parts: Mapping[int, Sighting],
        travels: bool | None,
    ) -> set[int]:
        """The ids of the moving tracks. `travels` says if the camera moves, where that is known."""
        boxes = {track: part.box for track, part in parts.items()}
        if not flow.has_backdrop and (
            _is_camera(flow, boxes, view) if travels is None else travels
        ):
            self._motion = flow.motion @ self._motion
        age, moved = time - self._key_time, self._moved(view, parts)
        self._settled_at = {track: at for track, at in self._settled_at.items() if at > time}
        for track, shifts in moved.items():
            if track in self._boxes:  # long enough for it to show again, if it goes on as it went
                self._settled_at[track] = time + float(np.clip(2.5 * age / shifts, *SETTLING))
        drift = abs(self._motion[:2, 2]).max() / view.side
        if not self._key or moved or age > KEY_SECONDS or drift > MAX_DRIFT:
            self._key, self._key_time, self._boxes, self._motion = view, time, boxes, STILL
        elif new := boxes.keys() - self._boxes.keys():
            back = np.linalg.inv(self._motion)
            self._boxes |= {track: moved_box(boxes[track], back) for track in new}
        moving = {*moved, *self._settled_at}
        objects = {part.object for track, part in parts.items() if track in moving}
        return {track for track, part in parts.items() if part.object in objects}

    def _moved(self, view: SmallView, parts: Mapping[int, Sighting]) -> dict[int, float]:
        """For each part that has moved, how many times the least noticeable shift it has gone."""
        moved = {}
        for track, part in parts.items():
            shifts = np.inf  # a new part may have just arrived, or move too fast to be followed
            if (box := self._boxes.get(track)) is not None:
                expected = moved_box(box, self._motion)
                least = MIN_SHIFT * view.side + PARALLAX * abs(expected - box).max()
                shifts = abs(part.box - expected).max() / least
            if shifts > 1 and self._key:
                place = part.place()
                if correlation(self._key, view, self._motion, place) < UNCHANGED:
                    moved[track] = shifts
        return moved


def _is_camera(flow: Flow, boxes: Mapping[int, Floats], view: SmallView) -> bool:
    """Whether the flow is a wide background's, or that of parts too far apart to be one thing."""
    margin = 3 * MIN_SHIFT * view.side * np.array([-1, -1, 1, 1])
    grown, corners = np.reshape([*boxes.values()], (-1, 4)) + margin, flow.corners
    inside = ((corners >= grown[:, None, :2]) & (corners <= grown[:, None, 2:])).all(2)
    following = grown[inside.sum(1) > 1]
    if (box_ious(following, following) == 0).any():
        return True
    others = (corners[~inside.any(0)] / view.side).astype(np.float32)
    return len(others) > 2 and cv2.contourArea(cv2.convexHull(others)) > BACKGROUND
