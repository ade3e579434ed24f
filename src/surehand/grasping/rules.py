"""What the caller says about the gripper, and about the grasps that are wanted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from surehand.errors import SurehandError
from surehand.utils.arguments import checks_arguments

MAX_SIZE = 1.0  # metres; a larger gripper was given in millimetres or centimetres


@checks_arguments
@dataclass(frozen=True)
class Gripper:
    """A parallel gripper, in metres. Poses are checked against the depth for this shape.

    Attributes:
        opening: The widest gap between the fingers.
        finger_width: A finger's size along the part.
        finger_thickness: A finger's size in the direction in which it closes.
        finger_length: From the palm to the fingertips, which is how deep the gripper can reach.
        palm_width: The size of the gripper's body in the direction in which the fingers close.
        palm_thickness: The size of that body along the part.
        approach_distance: How far the pre-grasp pose stands back. That path must be free too.
    """

    opening: float = 0.11
    finger_width: float = 0.02
    finger_thickness: float = 0.01
    finger_length: float = 0.06
    palm_width: float = 0.13
    palm_thickness: float = 0.05
    approach_distance: float = 0.1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            _check_metres(name, value)


@checks_arguments
@dataclass(frozen=True)
class GraspRules:
    """Which grasps are wanted.

    Attributes:
        working: Take only parts that are joined to this class, such as "pound".
        max_width: The opening in metres, in place of the gripper's. It needs depth, and rules out
            grasps that have no pose.
        max_width_pixels: The opening in pixels, for use without depth.
        workspace: The box x1, y1, x2, y2, in pixels, in which the point must lie.
        min_certainty: The least score x probability at the point, from 0 to 1. A safe region is
            right on average, but a grasp stakes all on one point, so it asks for more. The
            default is 0.6 for a model with calibrated scores, and 0.9 for any other.
        gripper: The sizes of the fingers and the palm.
        graspable: The classes to take, in place of `model.graspable`.
    """

    working: str | None = None
    max_width: float | None = None
    max_width_pixels: float | None = None
    workspace: Sequence[float] | None = None
    min_certainty: float | None = None
    gripper: Gripper = field(default_factory=Gripper)
    graspable: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.max_width is not None:
            _check_metres("max_width", self.max_width)
        if self.max_width_pixels is not None and not self.max_width_pixels >= 1:
            raise SurehandError(
                f"`max_width_pixels` must be 1 or more, not {self.max_width_pixels}. "
                "For an opening in metres, use `max_width`."
            )
        if self.min_certainty is not None and not 0 <= self.min_certainty <= 1:
            raise SurehandError(
                f"`min_certainty` runs from 0 to 1, as in 0.9. It is {self.min_certainty}."
            )
        box = self.workspace
        if box is not None and not (len(box) == 4 and box[0] + 1 < box[2] and box[1] + 1 < box[3]):
            raise SurehandError(
                f"`workspace` is x1, y1, x2, y2 in pixels, with x1 < x2 and y1 < y2, not {box}."
            )

    @property
    def opening(self) -> float:
        """The widest part that can be taken, in metres."""
        return self.max_width or self.gripper.opening

    def check(self, class_names: Sequence[str]) -> None:
        """Raises if the rules name a class that the model does not have."""
        for names in filter(None, (self.working, self.graspable)):
            match_classes(names, class_names)

    def reaches(self, x: float, y: float) -> bool:
        """Whether a pixel lies in the workspace."""
        x1, y1, x2, y2 = (0, 0, math.inf, math.inf) if self.workspace is None else self.workspace
        return x1 <= x < x2 and y1 <= y < y2


def match_classes(names: str | Sequence[str], class_names: Sequence[str]) -> tuple[str, ...]:
    """The model's own spelling of each name. A name must match whole, in any case."""
    known = {name.casefold(): name for name in class_names[1:]}
    wanted = [names] if isinstance(names, str) else names
    for name in wanted:
        if name.strip().casefold() not in known:
            raise SurehandError(
                f"The model has no class {name!r}. It has: {', '.join(class_names[1:])}."
            )
    return tuple(known[name.strip().casefold()] for name in wanted)


def _check_metres(name: str, value: float) -> None:
    if not 0 < value <= MAX_SIZE:
        raise SurehandError(
            f"`{name}` is in metres, above 0 and at most {MAX_SIZE:g}, so it cannot be {value}."
        )
