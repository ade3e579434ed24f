"""What every source gives."""

import logging
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from surehand.structures.camera import Intrinsics
from surehand.utils.arrays import Pixels

log = logging.getLogger(__name__)

LEVEL_SAMPLES = 32  # frames of a recording that are looked at to tell how many bits it has


@dataclass(frozen=True, eq=False)
class Frame:
    """One image from a source, with all that the source knows about it.

    Attributes:
        rgb: uint8 (H, W, 3).
        time: When it was taken, in seconds on the source's own clock.
        velocity: The camera's speed in m/s, or None if it is unknown.
        angular_velocity: How fast the camera turns in rad/s, or None if it is unknown.
        depth: (H, W), aligned to the image: uint16 millimetres or float metres.
        intrinsics: The camera's, if there is depth.
        name: The name of its file, if it has one.
        arrival: When a bag recorded it, in seconds.
        live: Whether it is straight from a camera, so that `time` is on the monotonic clock.
    """

    rgb: Pixels
    time: float
    velocity: float | None = None
    angular_velocity: float | None = None
    depth: NDArray[Any] | None = None
    intrinsics: Intrinsics | None = None
    name: str | None = None
    arrival: float = 0.0
    live: bool = False


def report_damage(source: object, frames: int, time: float | None, cause: str) -> None:
    place = "before its first frame" if time is None else f"after frame {frames}, at {time:.3f} s"
    log.warning("%s is truncated or damaged (%s). Reading stopped %s.", source, cause, place)
