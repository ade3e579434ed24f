"""Grasps for one camera's frames. Bad depth takes the poses away, and never stops the stream."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from surehand.grasping.depth import EMPTY_DEPTH, DepthError, check_scale
from surehand.grasping.grasps import NO_DEPTH, Grasps
from surehand.grasping.rules import GraspRules
from surehand.grasping.safe_region import Parts
from surehand.grasping.spans import Points
from surehand.structures.camera import IntrinsicsLike
from surehand.utils.arrays import Pixels

log = logging.getLogger(__name__)

WARNING_INTERVAL = 30.0  # seconds
MAX_DEPTH_AGE = 0.07  # seconds for which a slower depth camera's image may serve several frames
MIN_CHANGE, MIN_CHANGED_SHARE = 16, 0.005  # grey levels in a cell, and cells, for a view to differ
FROZEN = (
    "The depth image repeats while the view moves, so it is frozen. Restart the camera, and check "
    "that each frame is given its own depth."
)
MISSING = (
    "This frame has no depth, and `max_width` is in metres. Give aligned depth and intrinsics."
)


class GraspStream:
    """Finds each frame's grasps with `find`, which is a model's `grasps`."""

    def __init__(
        self, find: Callable[..., Grasps], rules: GraspRules, depth_scale: float | None = None
    ) -> None:
        self._find, self._rules, self._scale = find, rules, check_scale(depth_scale)
        self._any_width = replace(rules, max_width=None)  # for frames without depth
        self._first: tuple[Any, Any, float] | None = None  # a depth image, its view and its time
        self._warned_at: float | None = None

    def update(
        self,
        seen: Parts,
        rgb: Pixels,
        time: float,
        depth: Any = None,
        intrinsics: IntrinsicsLike | None = None,
        near: Points = (),
    ) -> Grasps:
        """The frame's grasps. If its depth is of no use they have no poses, and say why."""
        rules, fault = self._rules, MISSING if self._rules.max_width else None
        if depth is not None and not np.any(np.asarray(depth) > 0):
            fault = EMPTY_DEPTH
        elif depth is not None:
            try:
                grasps = self._find(seen, rules, depth, intrinsics, self._scale, near=near)
            except DepthError as error:
                fault = str(error)
            else:
                if not self._is_frozen(np.asarray(depth), rgb, time):
                    return grasps
                fault = FROZEN
        grasps = self._find(seen, self._any_width, near=near)
        if rules.max_width:
            grasps = Grasps((), grasps.refusals | {grasp.part: NO_DEPTH for grasp in grasps})
        grasps.depth_fault = fault
        if fault and (self._warned_at is None or abs(time - self._warned_at) > WARNING_INTERVAL):
            self._warned_at = time
            log.warning("No poses. %s", fault)
        return grasps

    def _is_frozen(self, depth: Any, rgb: Pixels, time: float) -> bool:
        """A simulator at rest repeats its depth too, but then its picture stays the same."""
        stride = max(len(depth) // 120, 1)
        sample, green = depth[::stride, ::stride].tobytes(), rgb[::stride, ::stride, 1]
        view = cv2.resize(green.astype(np.float32), (80, 60), interpolation=cv2.INTER_AREA)
        if self._first is None or sample != self._first[0]:
            self._first = sample, view, time
            return False
        _, before, since = self._first
        exposure = before.mean() / max(view.mean(), 1)
        changed = np.mean(abs(exposure * view - before) > MIN_CHANGE)
        return bool(changed > MIN_CHANGED_SHARE and abs(time - since) > MAX_DEPTH_AGE)
