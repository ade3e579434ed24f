"""Whether a gripper, and its way in, are free of what the depth shows."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from surehand.grasping.depth import DepthImage, Plane
from surehand.grasping.geometry import cross
from surehand.grasping.grasps import BLOCKED, NO_DEPTH
from surehand.grasping.rules import Gripper
from surehand.grasping.spans import Span
from surehand.grasping.targets import Layout
from surehand.utils.arrays import Bools, Floats, Ints

BLEED = 4  # pixels by which a part's depth spills over its mask
MAX_HITS = 2  # of the gripper's points, since a few stray readings survive smoothing
MAX_UNKNOWN = 0.85  # share of one side of the gripper that may lie over holes
AROUND = BLEED * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])


@dataclass(frozen=True)
class Jaws:
    """One way to take a part, in the camera's frame, in metres."""

    position: Floats  # where the line of approach meets the part
    along: Floats
    approach: Floats
    width: float
    insertion: float
    shape_error: float  # the deviation of the position, where a hidden side had to be guessed

    @cached_property
    def axes(self) -> Floats:
        """(3, 3) the gripper's x, y and z, as rows."""
        return np.array([self.along, cross(self.approach, self.along), self.approach])


@dataclass(frozen=True)
class Obstacles:
    """All that the depth shows, but the target and the surface that it rests on."""

    depth: DepthImage
    layout: Layout
    own: Bools  # the layout's table of the target's parts
    support: Plane
    gripper: Gripper

    def check(self, jaws: Jaws, opening: float) -> str | None:
        """Why the gripper cannot go there, or None.

        Points of the gripper are projected into the depth image. One that lies behind a reading
        is inside something, or hidden by it, and neither is known to be free.
        """
        shape, fingers, tips = _shape(self.gripper)
        local = shape + np.array([0, 0, jaws.insertion])
        local[:fingers, 1] += np.copysign(opening / 2, local[:fingers, 1])
        points = jaws.position + local @ jaws.axes
        pixels = self.depth.project(points)
        in_view = self.layout.owners_at(pixels) >= 0
        if not in_view[:tips].all() or self.support.heights(points).min() < -self.support.tolerance:
            return BLOCKED
        points, pixels, on_left = points[in_view], pixels[in_view], local[in_view, 1] < 0
        readings = self.depth.read_smoothed(pixels)
        hidden = np.flatnonzero(readings < points[:, 2] - 0.002)
        shown = points[hidden] * (readings[hidden] / points[hidden, 2])[:, None]
        if np.count_nonzero(self._are_things(shown, pixels[hidden])) > MAX_HITS:
            return BLOCKED
        unknown = np.isnan(readings)
        if any(unknown[side].mean() > MAX_UNKNOWN for side in (on_left, ~on_left)):
            return NO_DEPTH
        return None

    def clearance(self, jaws: Jaws, span: Span, limit: float) -> float:
        """Pixels from the nearer jaw to anything that stands higher than the fingertips."""
        distances = np.linspace(BLEED, max(limit, BLEED), 24)
        pixels = span.beyond(distances).reshape(-1, 2)
        points = self.depth.camera.rays(pixels) * self.depth.read_smoothed(pixels)[:, None]
        in_reach = (points - jaws.position) @ jaws.approach < jaws.insertion
        hits = (in_reach & self._are_things(points, pixels)).reshape(2, -1).any(0)
        return min(float(distances[hits.argmax()]), limit) if hits.any() else limit

    def _are_things(self, points: Floats, pixels: Ints) -> Bools:
        is_own = self.own[self.layout.owners_at(pixels[:, None] + AROUND)].any(1)
        return (self.support.heights(points) > self.support.tolerance) & ~is_own


@lru_cache(8)
def _shape(gripper: Gripper) -> tuple[Floats, int, int]:
    """Points (n, 3) of the closed gripper and of its way in, with the fingertips at z = 0.

    Also how many of them are on the fingers, and how many on the tips. Those come first.
    """

    def steps(low: float, high: float, spacing: float) -> Floats:
        return np.linspace(low, high, min(math.ceil(abs(high - low) / spacing), 24) + 1)

    def block(xs: Floats, ys: Floats, zs: Floats) -> Floats:
        return np.stack(np.meshgrid(zs, ys, xs, indexing="ij")[::-1], -1).reshape(-1, 3)

    xs = steps(-gripper.finger_width / 2, gripper.finger_width / 2, 0.007)
    ys = steps(1e-6, gripper.finger_thickness, 0.005)
    length, back = gripper.finger_length, gripper.approach_distance
    zs = np.append(steps(0, -length, 0.015), steps(-length, -length - back, 0.04)[1:])
    fingers = block(xs, np.append(-ys, ys), zs)
    palm = block(
        steps(-gripper.palm_thickness / 2, gripper.palm_thickness / 2, 0.017),
        steps(-gripper.palm_width / 2, gripper.palm_width / 2, 0.012),
        steps(-length, -length - back, 0.035),
    )
    return np.concatenate([fingers, palm]), len(fingers), 2 * len(xs) * len(ys)
