"""From a span in the image to a gripper pose that the depth shows to be free."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surehand.grasping import geometry
from surehand.grasping.collisions import Jaws, Obstacles
from surehand.grasping.depth import (
    MIN_POINTS,
    DepthImage,
    Plane,
    Surface,
    fit_support,
    fit_surface,
    quantiles,
)
from surehand.grasping.geometry import cross, unit
from surehand.grasping.grasps import BLOCKED, NO_DEPTH, TOO_WIDE
from surehand.grasping.poses import Pose, quaternion
from surehand.grasping.rules import GraspRules
from surehand.grasping.spans import SafeRegion, Span
from surehand.grasping.targets import Layout, Target
from surehand.utils.arrays import Floats, Ints

SURROUNDINGS = 0.08  # metres around a part, in which its support is sought
GAP = 0.005  # metres left between the gripper and the part, or the table, where there is room
SHAPE_ERROR = 0.1  # of a centre that is inferred from one side, as a share of the width
MIN_UPRIGHT_HEIGHT = 0.02  # metres
# The sine of a handle's slope from which it no longer lies, and from which it stands.
LEANING, STANDING = math.sin(math.radians(35)), math.sin(math.radians(65))
SIDE_TURNS = np.radians([0, 25, -25, 50, -50])  # about an upright axis, from the camera's side
TOP_TURNS = np.radians([0, 90, 45, -45])


@dataclass(frozen=True)
class Placed:
    pose: Pose
    clearance: float  # pixels beside the nearer jaw in which the depth shows nothing
    is_upright: bool


class Placement:
    """One target in three dimensions."""

    def __init__(
        self,
        target: Target,
        region: SafeRegion,
        layout: Layout,
        depth: DepthImage,
        rules: GraspRules,
    ) -> None:
        self._target, self._layout, self._depth, self._rules = target, layout, depth, rules
        self._own, self._safe = layout.table(target.members), region.pixels()
        self._gripper = rules.gripper
        grip = depth.points(self._safe[:: -(-len(self._safe) // 200)])
        self._grip, self._support = grip, None
        if len(grip):
            margin = SURROUNDINGS * depth.camera.fx / quantiles(grip[:, 2], 0.5)[0]
            around = self._grid(margin, 22)
            self._support = fit_support(depth.points(around[layout.owners_at(around) == 0]), grip)

    def place(self, span: Span, is_forked: bool, max_clearance: float) -> Placed | str:
        """The first pose at this span whose jaws are free, or the reason why there is none."""
        # Seen from above, a cup's middle is in its opening, where the body has no surface.
        nearest = self._safe[np.square(self._safe - span.point).sum(1).argmin()]
        is_hollow = self._target.is_body and math.dist(nearest, span.point) > 0.1 * span.width
        point, narrowness = nearest if is_hollow else span.point, 1 if is_forked else 6
        surface = fit_surface(self._depth, self._safe, point, span.direction, narrowness)
        if surface is None or not len(self._grip):
            return NO_DEPTH
        support = self._support or self._assumed_support(span, surface)
        if self._target.is_body:
            cloud = self._own_points(self._grid(0, 28))
            is_upright = self._body_stands(span, surface, support, cloud, is_hollow)
        else:
            is_upright = bool(
                abs(surface.along @ support.normal) > LEANING
                and support.heights(surface.point) > MIN_UPRIGHT_HEIGHT
            )
        if not is_upright:
            choices = self._onto_lying(span, surface, support)
        elif self._target.is_body:
            choices = self._around_body(span, surface, support, cloud)
        else:
            choices = self._around_handle(span, surface, support)

        obstacles = Obstacles(self._depth, self._layout, self._own, support, self._gripper)
        reasons = []
        for jaws in choices:
            opening = min(jaws.width + 2 * GAP, self._rules.opening)
            if reason := TOO_WIDE if jaws.width > opening else obstacles.check(jaws, opening):
                reasons.append(reason)
                continue
            clearance = obstacles.clearance(jaws, span, max_clearance)
            return Placed(self._pose(jaws, opening, span, surface), clearance, is_upright)
        return BLOCKED if BLOCKED in reasons else reasons[0] if reasons else TOO_WIDE

    def _onto_lying(self, span: Span, surface: Surface, support: Plane) -> Iterator[Jaws]:
        """Straight down onto the support, so that both fingertips are at the same height."""
        up, camera = support.normal, self._depth.camera
        height = float(support.heights(surface.point))
        line = support.meet(camera.rays(span.point + np.outer((-1, 1), span.direction)), height)
        along = unit(line[1] - line[0])
        across = cross(along, up)
        across *= 1 if across @ surface.point > 0 else -1  # away from the camera
        flat = sorted((support.meet(camera.rays(span.ends), height) - surface.point) @ across)
        section = self._cross_section(span, surface, support, across)
        near, far, top = section or (*flat, height)
        position = surface.point + (near + far) / 2 * across + (top - height) * up
        deepest = min(max(top - support.tolerance / 2, 0), self._gripper.finger_length - GAP)
        insertion = min(max((far - near) / 2, GAP) + GAP, deepest)
        guess = SHAPE_ERROR * (far - near) * float(unit(position) @ across) if section else 0.0
        yield Jaws(position, along, -up, far - near, insertion, guess)

    def _cross_section(
        self, span: Span, surface: Surface, support: Plane, across: Floats
    ) -> tuple[float, float, float] | None:
        """A thick part's near and far sides, along `across`, and its height. None if it is flat.

        From a slant such a part shows its side, so the middle of its mask is not its top.
        """
        lengthwise = max(0.15 * span.width, 4) * np.linspace(-1, 1, 7)
        crosswise = np.linspace(0.5 - span.edges[1], span.edges[0] - 0.5, 25)
        offsets = lengthwise[:, None, None] * span.direction + crosswise[:, None] * span.normal
        points = self._own_points(np.rint(span.point + offsets.reshape(-1, 2)).astype(int))
        if len(points) < MIN_POINTS:
            return None
        heights = support.heights(points)
        crest = quantiles(heights, 0.92)[0] - support.noise
        top = max(crest, float(support.heights(surface.point)))
        sides = (points[abs(heights - 0.8 * top) < 0.45 * top] - surface.point) @ across
        if top < 1.5 * support.tolerance or len(sides) < MIN_POINTS:
            return None
        # The near side gives many readings, whose noise would widen it. A round part hides its
        # far side, and is as wide as it looks.
        slant, margin = (
            float(unit(surface.point) @ across),
            surface.point[2] / self._depth.camera.fx,
        )
        near, far = quantiles(sides, 0.03 + 0.15 * slant, 0.97)
        near, far = near - margin * (1 - slant), far + margin * (1 - slant)
        hidden = max(min(self._apparent_width(span, surface), 1.1 * top) - (far - near), 0)
        share = min(0.5 + slant, 1)  # of that, on the far side
        return near - (1 - share) * hidden, far + share * hidden, top

    def _around_handle(self, span: Span, surface: Surface, support: Plane) -> Iterator[Jaws]:
        """Square to the handle's own axis: from above if it leans, and else from the side."""
        axis, width = surface.along, self._apparent_width(span, surface)
        forward = unit(surface.point - (surface.point @ axis) * axis)
        centre, slope = surface.point + width / 2 * forward, axis @ support.normal
        approaches = _turned(forward, axis, SIDE_TURNS)
        if abs(slope) < STANDING:
            approaches.insert(0, unit(slope * axis - support.normal))
        for approach in approaches:
            yield from self._from_side(centre, axis, approach, width)

    def _around_body(
        self, span: Span, surface: Surface, support: Plane, cloud: Floats
    ) -> Iterator[Jaws]:
        """Level with the support, or else from above. Either way the jaws close across the axis."""
        up, camera, heights = support.normal, self._depth.camera, support.heights(cloud)
        (top,), view = quantiles(heights, 0.97), unit(surface.point)
        is_from_above = view @ up < -math.cos(math.radians(25))
        ends = camera.rays(span.ends)
        side = ends[0] - ends[1] if is_from_above else cross(up, view)
        side = unit(side - (side @ up) * up)
        forward = cross(side, up)
        forward *= 1 if forward @ view > 0 else -1
        # The width comes from the mask, since depth is least sure at a silhouette.
        cloud = cloud[heights > 0.25 * top]
        sides = camera.rays(self._target.outline) @ side * quantiles(cloud[:, 2], 0.5)[0]
        middle, width = (sides.min() + sides.max()) / 2, float(np.ptp(sides))
        bulge = np.sqrt(np.maximum(width**2 / 4 - np.square(cloud @ side - middle), 0))
        (distance,) = quantiles((cloud @ forward + bulge)[bulge >= 0.7 * bulge.max()], 0.15)
        if len(self._target.members) > 1 and view @ up < -math.cos(math.radians(40)):
            # The near wall hardly shows, but the opening's middle is on the axis, at the rim.
            opening = geometry.centroid(self._layout.maps[self._target.members[1]])
            distance = float(support.meet(camera.rays(opening[None]), top)[0] @ forward)
        base = middle * side + distance * forward - support.offset * up

        def from_side() -> Iterator[Jaws]:
            lowest = self._gripper.palm_thickness / 2 + GAP
            level = max(np.clip(support.heights(surface.point), 0.35 * top, 0.65 * top), lowest)
            for approach in _turned(forward, up, SIDE_TURNS) if level < top - GAP else ():
                yield from self._from_side(base + level * up, up, approach, width)

        def from_above() -> Iterator[Jaws]:
            insertion = min(top / 2, self._gripper.finger_length - GAP)
            # The top of a tall bottle is its cap.
            if len(self._target.members) > 1 or top < 1.8 * width:
                for along in _turned(forward, up, TOP_TURNS):
                    yield Jaws(
                        base + top * up, along, -up, width, insertion, SHAPE_ERROR * width / 2
                    )

        for choices in (from_above, from_side) if is_from_above else (from_side, from_above):
            yield from choices()

    def _from_side(
        self, centre: Floats, axis: Floats, approach: Floats, width: float
    ) -> Iterator[Jaws]:
        """Unless the fingers are too short to pass the widest point, and would push it away."""
        insertion = min(width / 2 + 2 * GAP, self._gripper.finger_length - GAP / 2)
        if insertion >= width / 2:
            position = centre - width / 2 * approach
            yield Jaws(position, axis, approach, width, insertion, SHAPE_ERROR * width / 2)

    def _body_stands(
        self, span: Span, surface: Surface, support: Plane, cloud: Floats, is_hollow: bool
    ) -> bool:
        """A body lies if it is no taller than it is wide, and its middle line is level."""
        if len(cloud) < MIN_POINTS:
            return False
        (top,), width = quantiles(support.heights(cloud), 0.97), self._apparent_width(span, surface)
        if top < MIN_UPRIGHT_HEIGHT:
            return False
        middle = self._safe[abs((self._safe - span.point) @ span.normal) < 0.15 * span.width]
        line = self._depth.points(middle[:: max(len(middle) // 100, 1)])
        if is_hollow or top > 1.4 * width or len(line) < MIN_POINTS:
            return True
        heights = support.heights(line)
        level = line - np.outer(heights, support.normal)
        low, high = quantiles(heights, 0.1, 0.9)
        length = 2 * quantiles(np.linalg.norm(level - level.mean(0), axis=1), 0.8)[0]
        return length < 0.4 * width or high - low > 0.4 * length

    def _assumed_support(self, span: Span, surface: Surface) -> Plane:
        """Where no surface shows, a body stands on its own axis, and a handle faces the camera."""
        if self._target.is_body:
            up = surface.along * (1 if surface.along[1] + surface.along[2] < 0 else -1)
            return Plane(up, -float((self._grip @ up).min()), surface.noise)
        up = unit((surface.point @ surface.along) * surface.along - surface.point)
        return Plane(
            up, self._apparent_width(span, surface) - float(surface.point @ up), surface.noise
        )

    def _apparent_width(self, span: Span, surface: Surface) -> float:
        """Metres across the silhouette, square to the line of sight."""
        ends = self._depth.camera.rays(span.ends)
        return math.dist(unit(ends[0]), unit(ends[1])) * math.hypot(*surface.point)

    def _grid(self, margin: float, count: int) -> Ints:
        """(count * count, 2) pixels over the target's box, with a margin, within the image."""
        outline, last = self._target.outline, np.subtract(self._layout.image_size[::-1], 1)
        low, high = (
            np.maximum(outline.min(0) - margin, 0),
            np.minimum(outline.max(0) + margin, last),
        )
        steps = np.indices((count, count)).reshape(2, -1).T / (count - 1)
        return np.rint(low + steps * (high - low)).astype(int)

    def _own_points(self, pixels: Ints) -> Floats:
        return self._depth.points(pixels[self._own[self._layout.owners_at(pixels)]])

    def _pose(self, jaws: Jaws, opening: float, span: Span, surface: Surface) -> Pose:
        """The depth's error lies along the line of sight, and the mask's across it."""
        camera, distance = self._depth.camera, surface.point[2]
        ray = surface.point / distance
        pixels = geometry.centre_variance(self._target.silhouette, span.point, span.normal)
        covariance = surface.variance * np.outer(ray, ray)
        covariance += pixels * np.diag([distance / camera.fx, distance / camera.fy, 0]) ** 2
        covariance += max(jaws.shape_error, 1e-4) ** 2 * np.eye(3)
        return Pose(
            tuple(jaws.position.tolist()),
            quaternion(jaws.axes.T),
            float(jaws.width),
            float(opening),
            float(jaws.insertion),
            self._gripper.approach_distance,
            tuple(map(tuple, covariance.tolist())),
        )


def _turned(direction: Floats, axis: Floats, angles: Floats) -> list[Floats]:
    sideways = cross(axis, direction)
    return [math.cos(angle) * direction + math.sin(angle) * sideways for angle in angles]
