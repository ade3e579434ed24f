"""The result types: a grasp, and a frame's grasps with the reasons for those that are missing."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from surehand.grasping.poses import Pose

MAX_CLEARANCE = 1.5  # this many widths of free space beside the jaws is all that they can use

UNFAMILIAR = "unfamiliar"
HELD = "held"
NEAR_PERSON = "near a person"
BLADE = "may be a blade"
TOO_UNCERTAIN = "too uncertain"
TOO_WIDE = "too wide"
BLOCKED = "blocked"
NO_DEPTH = "no depth"
NOT_WANTED = "not wanted"
PAIRED = "paired"


@dataclass(frozen=True)
class Grasp:
    """Where a parallel gripper could take one part.

    Attributes:
        part: The part's index in the observations.
        name: The part's class.
        point: The pixel (x, y) midway between the jaws.
        direction: A unit vector along the part, towards the working part. The jaws close across it.
        width: The part's width between the jaws, in pixels.
        clearance: The free pixels beside the nearer jaw, up to 1.5 widths.
        certainty: Score x probability at the point, from 0 to 1.
        working_part: The index of the part that this one is joined to, such as a hammer's head.
            None if there is none, or if it was left out of a selection.
        working_name: That part's class.
        pose: The gripper's pose. None without depth, or where the depth has a hole.
    """

    part: int
    name: str
    point: tuple[int, int]
    direction: tuple[float, float]
    width: float
    clearance: float
    certainty: float
    working_part: int | None
    working_name: str | None
    pose: Pose | None = None

    @property
    def angle(self) -> float:
        """Of `direction`, in radians from the x axis towards the y axis, which points down."""
        return math.atan2(self.direction[1], self.direction[0])

    @property
    def rank(self) -> float:
        """From 0 to 1: the certainty, halved when the jaws have no room to spare."""
        return self.certainty * (0.5 + 0.5 * self.clearance / (MAX_CLEARANCE * self.width))

    def as_dict(self) -> dict[str, Any]:
        """In plain types."""
        return vars(self) | {"pose": self.pose and self.pose.as_dict()}


class Grasps(list[Grasp]):
    """A list of grasps, best first, that also says why the other graspable parts got none.

    Attributes:
        refusals: For the index of each graspable part without a grasp, the reason: "unfamiliar",
            "held", "near a person", "may be a blade", "too uncertain", "too wide", "blocked",
            "no depth", "not wanted", "paired" or, in a stream, "moving".
        depth_fault: Why the frame's depth gave no poses at all, or None.
    """

    def __init__(
        self,
        grasps: Iterable[Grasp] = (),
        refusals: Mapping[int, str] | None = None,
        depth_fault: str | None = None,
    ) -> None:
        super().__init__(grasps)
        self.refusals = dict(refusals or {})
        self.depth_fault = depth_fault
