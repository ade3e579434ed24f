"""How the view moved between two frames, from a small copy of each."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from surehand.utils.arrays import Bools, Floats, Pixels

WIDTH = 160  # pixels along a small copy's longer side
MAX_CORNERS, MIN_CORNERS = 40, 4
SAME_LEVEL = 8  # in a small copy, whose deviation is 32
STILL = np.eye(3)


class SmallView:
    """A grey copy with its light evened out, so that a dark frame matches a bright one."""

    def __init__(self, rgb: Pixels) -> None:
        self.size, self.side = rgb.shape[:2], max(rgb.shape[:2])
        size = [max(round(side * WIDTH / self.side), 16) for side in rgb.shape[1::-1]]
        grey = cv2.cvtColor(cv2.resize(rgb, (2 * size[0], 2 * size[1])), cv2.COLOR_RGB2GRAY)
        grey = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), (3, 3), 0)
        mean, deviation = (each.item() for each in cv2.meanStdDev(grey))
        gain = 32 / max(deviation, 1)
        self.pixels = cv2.addWeighted(grey, gain, grey, 0, 160 - gain * mean)
        x, y = np.divide(size, rgb.shape[1::-1])
        self.shrinking = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        self.growing = np.array(
            [[1 / x, 0, (1 / x - 1) / 2], [0, 1 / y, (1 / y - 1) / 2], STILL[2]]
        )

    def patch(self, box: Floats, width: int, height: int) -> Any:
        """So many of the copy's pixels, around the centre of a box in the frame."""
        (x1, y1, x2, y2), scale = box.tolist(), WIDTH / self.side / 2
        centre = (x1 + x2) * scale - 0.5, (y1 + y2) * scale - 0.5
        return cv2.getRectSubPix(self.pixels, (width, height), centre, patchType=cv2.CV_32F).ravel()

    @cached_property
    def detail(self) -> Floats:
        """Without the finest grain, which blur and noise change, or the shading, which stays."""
        fine, coarse = (cv2.GaussianBlur(self.pixels.astype(np.float32), (0, 0), s) for s in (1, 5))
        return np.subtract(fine, coarse, dtype=np.float32)


class Flow(NamedTuple):
    """What most corners of the view did between two frames."""

    motion: Floats  # (3, 3) a shift, turn and zoom of full-size pixels
    corners: Floats  # (N, 2) where those that followed it now are
    has_backdrop: bool  # a good share of the corners stood still


NO_FLOW = Flow(STILL, np.zeros((0, 2)), has_backdrop=True)


def flow_between(before: SmallView, now: SmallView) -> Flow:
    """NO_FLOW if the view is still or cannot be followed. An arm's corners are outvoted."""
    if before.size != now.size or cv2.norm(before.pixels, now.pixels, cv2.NORM_INF) <= SAME_LEVEL:
        return NO_FLOW
    corners = cv2.goodFeaturesToTrack(before.pixels, MAX_CORNERS, 0.03, 7)
    if corners is None or len(corners) < MIN_CORNERS:
        return NO_FLOW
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
        return NO_FLOW
    small, agree = cv2.estimateAffinePartial2D(
        corners[kept], moved[kept], ransacReprojThreshold=1.0, maxIters=100
    )
    if small is None or agree.sum() < max(MIN_CORNERS, 0.4 * len(corners)):
        return NO_FLOW
    if not 0.7 < np.linalg.det(small[:, :2]) < 1.4:
        return NO_FLOW
    steps = np.sort(np.linalg.norm((moved - corners)[kept, 0], axis=1))
    return Flow(
        now.growing @ np.vstack([small, STILL[2]]) @ now.shrinking,
        moved[kept][agree.ravel() > 0, 0] * now.side / WIDTH,
        bool(steps[len(steps) // 5] < 0.2 * steps[-MIN_CORNERS]),
    )


def moved_box(box: Floats, motion: Floats) -> Floats:
    """The box only shifts and zooms: turning would make it grow."""
    (a, b, x), (c, d, y), _ = motion.tolist()
    x1, y1, x2, y2 = box.tolist()
    u, v, half = (x1 + x2) / 2, (y1 + y2) / 2, math.hypot(a, b) / 2
    x, y, u, v = a * u + b * v + x, c * u + d * v + y, (x2 - x1) * half, (y2 - y1) * half
    return np.array([x - u, y - v, x + u, y + v])


def box_correlation(before: SmallView, was: Floats, now: SmallView, box: Floats) -> float:
    """How alike a box looks in two views. It is cruder than `correlation`, and far quicker."""
    x1, y1, x2, y2 = was.tolist()
    width, height = (math.ceil(side * WIDTH / before.side) + 4 for side in (x2 - x1, y2 - y1))
    return _pearson(before.patch(was, width, height), now.patch(box, width, height))


def correlation(before: SmallView, now: SmallView, motion: Floats, place: Bools) -> float:
    """The correlation of two views over `place`, a mask on the small copy, after `motion`."""
    if not place.any():
        return 0.0
    small = now.shrinking @ motion @ now.growing
    size = now.pixels.shape[::-1]
    moved = cv2.warpAffine(before.detail, small[:2], size, borderMode=cv2.BORDER_REPLICATE)
    return _pearson(moved[place], now.detail[place])


def _pearson(first: Any, second: Any) -> float:
    """Of two rows of levels. It is 0 if either is flat."""
    first, second = first - first.sum() / len(first), second - second.sum() / len(second)
    return float(first @ second) / max(math.sqrt(first @ first * (second @ second)), 1)
