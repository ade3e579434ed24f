"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import surehand
from surehand.errors import SurehandError

SEVERAL = Parameter(consume_multiple=True)  # as in --seeds 0 1 2

Data = Annotated[Path, Parameter(help="A COCO, YOLO-seg, labelme, IIT-AFF or UMD folder.")]
IgnoreExif = Annotated[bool, Parameter(help="Do not turn photos as their EXIF tags say.")]
Json = Annotated[bool, Parameter(name="--json", help="Print one JSON object instead.")]
Models = Annotated[
    list[str] | None,
    Parameter(
        help="A model folder, a Hugging Face Hub id, or bundled, which is the default. "
        "Repeat it for an ensemble."
    ),
]
Samples = Annotated[
    int | None, Parameter(help="Monte Carlo samples: 24 by default. 1 turns dropout off.")
]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]


@Parameter(name="*", group="Grasps")
@dataclass(frozen=True)
class GraspOptions:
    """Which grasps are wanted.

    Args:
        calibration: A file from `surehand calibrate`, in place of the model's own.
        working: Offer only handles that are joined to this class, such as pound.
        max_width: The gripper's opening in metres. It needs depth.
        max_width_pixels: The gripper's opening in pixels, for use without depth.
        min_certainty: How sure the model must be at the grasp's point. The default is 0.6, or
            0.9 if the model's scores are not calibrated.
        workspace: The pixels within reach: X1 Y1 X2 Y2.
        graspable: The classes to take, in place of the model's own choice.
        fingers: A finger's WIDTH THICKNESS LENGTH in metres, to check poses against the depth.
        palm: The WIDTH THICKNESS of the gripper's body in metres.
        depth_scale: The metres in one unit of depth, if it is not 16-bit millimetres or float
            metres.
    """

    calibration: Path | None = None
    working: str | None = None
    max_width: float | None = None
    max_width_pixels: float | None = None
    min_certainty: float | None = None
    workspace: tuple[float, float, float, float] | None = None
    graspable: Annotated[list[str] | None, SEVERAL] = None
    fingers: tuple[float, float, float] | None = None
    palm: tuple[float, float] | None = None
    depth_scale: float | None = None

    def rules(self, has_depth: bool) -> surehand.GraspRules:
        if self.max_width and not has_depth:
            raise SurehandError(
                "--max-width is in metres, so it needs depth. Try --max-width-pixels."
            )
        if not has_depth and (self.fingers or self.palm or self.depth_scale is not None):
            raise SurehandError("--fingers, --palm and --depth-scale need depth. Leave them out.")
        finger = ("finger_width", "finger_thickness", "finger_length")
        sizes = dict(zip(finger, self.fingers or (), strict=False))
        sizes |= zip(("palm_width", "palm_thickness"), self.palm or (), strict=False)
        return surehand.GraspRules(
            self.working,
            self.max_width,
            self.max_width_pixels,
            self.workspace,
            self.min_certainty,
            surehand.Gripper(**sizes),
            self.graspable,
        )


ANY_GRASP = GraspOptions()

_TOPIC = Parameter(group="Topics of a bag (each is found by its type, if it is the only one)")
Topic = Annotated[str | None, _TOPIC]
