"""How the view moved between two frames, from a small copy of each."""

from functools import cached_property

import cv2
import numpy as np

from surehand.utils.arrays import Bools, Floats, Pixels

WIDTH = 160  # pixels along a small copy's longer side
MAX_CORNERS, MIN_CORNERS = 40, 4
STILL = np.eye(3)


class SmallView:
    """A grey copy with its light evened out, so that a dark frame matches a bright one."""

    def __init__(self, rgb: Pixels) -> None:
        self.scale = WIDTH / max(rgb.shape[:2])
        size = [max(round(side * self.scale), 16) for side in rgb.shape[1::-1]]
        grey = cv2.cvtColor(cv2.resize(rgb, (2 * size[0], 2 * size[1])), cv2.COLOR_RGB2GRAY)
        grey = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), (3, 3), 0)
        mean, deviation = (each.item() for each in cv2.meanStdDev(grey))
        gain = 32 / max(deviation, 1)
        self.pixels = cv2.addWeighted(grey, gain, grey, 0, 160 - gain * mean)
        x, y = np.divide(size, rgb.shape[1::-1])
        self.shrinking = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])

    @cached_property
    def detail(self) -> Floats:
        """Without the finest grain, which blur and noise change, or the shading, which stays."""
        fine, coarse = (cv2.GaussianBlur(self.pixels.astype(np.float32), (0, 0), s) for s in (1, 5))
        return np.subtract(fine, coarse, dtype=np.float32)


def motion_between(before: SmallView, now: SmallView) -> Floats | None:
    """A (3, 3) shift, turn and zoom of full-size pixels, or None if the view cannot be followed.

    Corners that move by themselves, such as an arm's, are outvoted.
    """
    corners = cv2.goodFeaturesToTrack(before.pixels, MAX_CORNERS, 0.03, 5)
    if corners is None or len(corners) < MIN_CORNERS:
        return None
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before.pixels,
        now.pixels,
        corners,
        corners.copy(),
        winSize=(13, 13),
        maxLevel=2,
        criteria=stop,
    )
    kept = found.ravel() > 0
    if kept.sum() < MIN_CORNERS:
        return None
    small, agree = cv2.estimateAffinePartial2D(
        corners[kept], moved[kept], ransacReprojThreshold=1.0, maxIters=100
    )
    if small is None or agree.sum() < max(MIN_CORNERS, 0.4 * len(corners)):
        return None
    if not 0.7 < np.linalg.det(small[:, :2]) < 1.4:
        return None
    return np.linalg.inv(now.shrinking) @ np.vstack([small, STILL[2]]) @ now.shrinking


def likeness(before: SmallView, now: SmallView, motion: Floats, place: Bools) -> float:
    """The correlation of two views over `place`, a mask on the small copy, after `motion`."""
    small = now.shrinking @ motion @ np.linalg.inv(now.shrinking)
    size = now.pixels.shape[::-1]
    moved = cv2.warpAffine(before.detail, small[:2], size, borderMode=cv2.BORDER_REPLICATE)
    first, second = (each[place] - each[place].mean() for each in (moved, now.detail))
    return float(first @ second / max(np.sqrt((first @ first) * (second @ second)), 1))
