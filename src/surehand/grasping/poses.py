"""From a grasp in pixels and an aligned depth image to a pose in the camera's optical frame."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from surehand.errors import SurehandError
from surehand.structures.camera import Intrinsics
from surehand.utils.arrays import Floats, Ints

MIN_POINTS, MAX_POINTS = 8, 160  # of valid depth in the safe region


@dataclass(frozen=True)
class Pose:
    """In the optical frame: x right, y down, z forward.

    Its own x runs along the part, the jaws close along its y, and the gripper comes in along its z.
    """

    position: tuple[float, ...]  # x, y, z in metres, on the part's surface
    orientation: tuple[float, ...]  # a quaternion: x, y, z, w
    width: float  # metres


def check_depth(depth: NDArray[Any], image_size: tuple[int, int]) -> None:
    if depth.shape != image_size:
        raise SurehandError(
            f"The depth has shape {depth.shape}, and the image {image_size}. "
            "Give depth that is aligned to the colour image."
        )
    if depth.dtype != np.uint16 and depth.dtype.kind != "f":
        raise SurehandError(f"Depth must be uint16 millimetres or float metres, not {depth.dtype}.")


def grasp_pose(
    point: Floats,
    direction: Floats,
    width: float,
    region: Ints,
    depth: NDArray[Any],
    intrinsics: Intrinsics,
) -> Pose | None:
    """Fits a plane to the pixels of `region` (n, 2) nearest the point. None if all are holes."""
    metres = depth[region[:, 1], region[:, 0]] * (1e-3 if depth.dtype == np.uint16 else 1.0)
    valid = np.isfinite(metres) & (metres > 0)
    if np.count_nonzero(valid) < MIN_POINTS:
        return None
    normal = np.array([-direction[1], direction[0]])
    offsets = (region[valid] - point) @ np.column_stack([direction, normal])
    # A strip along the part, because across a round handle the surface falls away.
    nearest = np.argsort(np.square(offsets * (1, 6)).sum(1), kind="stable")[:MAX_POINTS]
    # On a plane, inverse depth is linear in the pixel's position.
    plane = _robust_fit(offsets[nearest], 1 / metres[valid][nearest].astype(float))
    steps = np.array([(0, 0), (-1, 0), (1, 0), (0, -width / 2), (0, width / 2)])
    inverses = plane[0] + steps[:, 0] * plane[1]
    if not (inverses > 0).all():
        return None
    pixels = point + steps @ np.array([direction, normal])
    centre, behind, ahead, left, right = intrinsics.rays(pixels) / inverses[:, None]
    along = _unit(ahead - behind)
    approach = _unit(np.array([0, 0, 1]) - along[2] * along)
    closing = np.cross(approach, along)
    turn = cv2.Rodrigues(np.column_stack([along, closing, approach]))[0].ravel()
    angle = np.linalg.norm(turn)
    quaternion = (*(turn / 2 * np.sinc(angle / (2 * np.pi))).tolist(), math.cos(angle / 2))
    return Pose(tuple(centre.tolist()), quaternion, abs(float((right - left) @ closing)))


def _robust_fit(offsets: Floats, values: Floats) -> Floats:
    """The value at 0 and its two slopes, without the stray readings that edges give."""
    design = np.column_stack([np.ones(len(offsets)), offsets])
    errors = abs(values - np.median(values))
    for _ in range(3):
        kept = errors <= 4 * np.median(errors) + 2e-3 * np.median(values)
        # The small penalty keeps a slope at 0 where the points cannot tell it.
        gram = design[kept].T @ design[kept] + np.diag([0, 1e-3, 1e-3])
        plane = np.linalg.solve(gram, design[kept].T @ values[kept])
        errors = abs(values - design @ plane)
    return plane


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)
