"""A gripper's pose, in the forms that a motion planner takes."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import cv2
import numpy as np

from surehand.errors import SurehandError
from surehand.utils.arrays import Floats


@dataclass(frozen=True)
class Pose:
    """Where the gripper goes, in the camera's optical frame: x right, y down and z forward.

    The gripper comes in along the pose's own z, and its jaws close along its y. Its x runs along
    the part, unless an upright part is taken from above.

    Attributes:
        position: x, y, z in metres, where the line of approach meets the part's surface.
        orientation: A unit quaternion: x, y, z, w.
        width: The part's width between the jaws, in metres.
        opening: How far to open the jaws for the approach, in metres. This gap was checked.
        insertion: How far the fingertips go past `position` along z, in metres.
        approach_distance: How far `pregrasp` stands back from `position`, in metres.
        covariance: (3, 3) of the position, in square metres, from mask and depth noise.
    """

    position: tuple[float, ...]
    orientation: tuple[float, ...]
    width: float
    opening: float = 0.0
    insertion: float = 0.0
    approach_distance: float = 0.0
    covariance: tuple[tuple[float, ...], ...] = ((0.0,) * 3,) * 3

    @property
    def matrix(self) -> Floats:
        """(4, 4) the transform from the gripper's frame to the frame that the pose is in."""
        return rigid_transform(self.position, self.orientation)

    @property
    def pregrasp(self) -> Pose:
        """Where the fingertips wait, with the jaws open, before they move straight in."""
        return self._advanced(-self.approach_distance)

    @property
    def fingertips(self) -> Pose:
        """Where the point between the fingertips is when the jaws close."""
        return self._advanced(self.insertion)

    def transformed(self, base_from_camera: Any) -> Pose:
        """The same pose in another frame, such as the robot's base.

        Args:
            base_from_camera: (4, 4) the pose of the camera's optical frame in that frame, in
                metres, as hand-eye calibration gives it.
        """
        transform = np.asarray(base_from_camera, float)
        if not _is_rigid(transform):
            raise SurehandError(
                "`base_from_camera` must be a 4x4 rigid transform: a rotation, a translation in "
                "the last column, and 0, 0, 0, 1 in the last row."
            )
        moved, rotation = transform @ self.matrix, transform[:3, :3]
        return replace(
            self,
            position=tuple(moved[:3, 3].tolist()),
            orientation=quaternion(moved[:3, :3]),
            covariance=tuple(map(tuple, (rotation @ self.covariance @ rotation.T).tolist())),
        )

    def as_dict(self) -> dict[str, Any]:
        """In plain types, with the matrix and the positions of `pregrasp` and `fingertips`."""
        return asdict(self) | {
            "matrix": self.matrix.tolist(),
            "pregrasp": self.pregrasp.position,
            "fingertips": self.fingertips.position,
        }

    def _advanced(self, distance: float) -> Pose:
        """Moved along z. Its own `pregrasp` and `fingertips` stay where they were."""
        return replace(
            self,
            position=tuple((self.matrix @ (0, 0, distance, 1))[:3].tolist()),
            insertion=self.insertion - distance,
            approach_distance=self.approach_distance + distance,
        )


# These two use OpenCV, since importing SciPy's rotations takes as long as several frames.
def quaternion(rotation: Floats) -> tuple[float, ...]:
    """(3, 3) -> x, y, z, w."""
    vector = cv2.Rodrigues(np.ascontiguousarray(rotation))[0].ravel()
    angle = float(np.linalg.norm(vector))
    return (*(vector / 2 * np.sinc(angle / (2 * np.pi))).tolist(), math.cos(angle / 2))


def rigid_transform(position: Sequence[float], orientation: Sequence[float]) -> Floats:
    """(4, 4) from a translation, and a quaternion x, y, z, w."""
    axis = np.array(orientation[:3], float)
    sine, transform = float(np.linalg.norm(axis)), np.eye(4)
    transform[:3, :3] = cv2.Rodrigues(axis * 2 * math.atan2(sine, orientation[3]) / (sine or 1))[0]
    transform[:3, 3] = position
    return transform


def _is_rigid(transform: Floats) -> bool:
    if transform.shape != (4, 4) or not np.isfinite(transform).all():
        return False
    rotation = transform[:3, :3]
    return bool(
        np.allclose(transform[3], (0, 0, 0, 1))
        and np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02)  # typed with few digits
        and np.linalg.det(rotation) > 0
    )
