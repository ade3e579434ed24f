"""One grasp for each graspable part: a point deep in its safe region, and what a gripper needs."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surehand.errors import SurehandError
from surehand.grasping import geometry
from surehand.grasping.poses import Pose, check_depth, grasp_pose
from surehand.grasping.safe_region import certainty, claims
from surehand.merging.clustering import Merged
from surehand.structures.camera import Intrinsics
from surehand.structures.observations import Observations

WORKING_SIDE = 160  # cells; a larger part is searched on every second pixel, or fewer
ROOMY = 1.5  # this many widths of free space beside the jaws is all that they can use


@dataclass(frozen=True)
class Grasp:
    part: int  # an index into the observations
    name: str  # that part's class
    point: tuple[int, int]  # x, y in pixels
    direction: tuple[float, float]  # a unit vector along the part, towards the working part
    width: float  # pixels, across the part at the point
    clearance: float  # pixels from the nearer jaw to any other part, up to 1.5 widths
    certainty: float  # score x probability at the point
    working_part: int | None  # the part that it is joined to, such as a hammer's head
    working_name: str | None
    pose: Pose | None = None  # with depth and intrinsics, unless the depth has a hole there

    @property
    def angle(self) -> float:
        """Of `direction`, in radians from the x axis towards the y axis, which points down."""
        return math.atan2(self.direction[1], self.direction[0])

    @property
    def rank(self) -> float:
        return self.certainty * (0.5 + 0.5 * self.clearance / (ROOMY * self.width))

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class GraspRules:
    """Which grasps are wanted."""

    working: str | None = None  # only parts that are joined to this class, such as "pound"
    max_width: float | None = None  # the gripper's opening in metres; it needs depth
    max_width_pixels: float | None = None
    workspace: Sequence[float] | None = None  # x1, y1, x2, y2 in pixels, where the point must lie
    # A safe region is right on average. A grasp stakes all on one point, so it asks for more.
    min_certainty: float = 0.9

    def __post_init__(self) -> None:
        if any(w is not None and not w > 0 for w in (self.max_width, self.max_width_pixels)):
            raise SurehandError("The gripper's opening must be above 0.")
        box = self.workspace
        if box is not None and not (len(box) == 4 and box[0] < box[2] and box[1] < box[3]):
            raise SurehandError(
                f"The workspace is x1, y1, x2, y2 with x1 < x2, y1 < y2, not {box}."
            )

    def check(self, class_names: Sequence[str]) -> None:
        if self.working not in (None, *class_names[1:]):
            known = ", ".join(class_names[1:])
            raise SurehandError(f"The model has no class {self.working!r}. It has: {known}.")

    def allow(self, grasp: Grasp) -> bool:
        """An opening in metres rules out a grasp whose width in metres is unknown."""
        return (
            self.working in (None, grasp.working_name)
            and grasp.certainty >= self.min_certainty
            and grasp.width <= (self.max_width_pixels or math.inf)
            and (
                not self.max_width
                or (grasp.pose is not None and grasp.pose.width <= self.max_width)
            )
        )


def find_grasps(
    seen: Observations | Merged,
    threshold: float,
    graspable: Collection[str],
    rules: GraspRules,
    depth: NDArray[Any] | None = None,
    intrinsics: Intrinsics | None = None,
) -> list[Grasp]:
    """Best first. A part with no safe region gives none."""
    rules.check(seen.class_names)
    if depth is not None:
        check_depth(depth, seen.image_size)
        if intrinsics is None:
            raise SurehandError("Depth needs the camera's intrinsics: fx, fy, cx and cy.")
    names, scores, shapes, grasps = seen.names, seen.scores, seen.maps, []
    claimed = claims(seen)
    heads = {
        i: geometry.outline(shape) for i, shape in enumerate(shapes) if names[i] not in graspable
    }
    for part, shape in enumerate(shapes):
        if names[part] not in graspable or not shape.area:
            continue
        step = -(-max(shape.mask.shape) // WORKING_SIDE)
        sureness = certainty(shape, scores[part], claimed, step)
        safe = sureness >= threshold
        if rules.workspace is not None:
            x1, y1, x2, y2 = rules.workspace
            ys, xs = (np.arange(span.start, span.stop, step) for span in shape.region)
            safe &= ((y1 <= ys) & (ys < y2))[:, None] & (x1 <= xs) & (xs < x2)
        if not safe.any():
            continue
        cell, direction = geometry.deep_cell(safe, shape.mask[::step, ::step])
        corner = np.array([shape.left, shape.top])
        point, normal = corner + step * cell, direction[::-1] * (-1, 1)
        edges = geometry.edges(shape, point, normal)
        width = float(edges.sum())
        head = geometry.joined(geometry.outline(shape), heads, width)
        if head and direction @ (head[1] - point) < 0:
            direction = -direction
        pose = None
        if depth is not None and intrinsics is not None:
            region = corner + step * np.argwhere(safe)[:, ::-1]
            pose = grasp_pose(point, direction, width, region, depth, intrinsics)
        grasps.append(
            Grasp(
                part,
                names[part],
                tuple(point.tolist()),
                tuple(direction.tolist()),
                width,
                geometry.clearance(claimed, point, normal, edges, ROOMY * width),
                float(sureness[cell[1], cell[0]]),
                head[0] if head else None,
                names[head[0]] if head else None,
                pose,
            )
        )
    return sorted(filter(rules.allow, grasps), key=lambda grasp: -grasp.rank)
