"""What every source gives."""

import logging
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from surehand.structures.camera import Intrinsics
from surehand.utils.arrays import Pixels

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Frame:
    rgb: Pixels
    time: float  # seconds
    velocity: float | None = None  # m/s; None is unknown
    angular_velocity: float | None = None  # rad/s
    depth: NDArray[Any] | None = None  # aligned: uint16 millimetres, or float metres
    intrinsics: Intrinsics | None = None
    name: str | None = None  # of its file, if it has one
    arrival: float = 0.0  # when a bag recorded it
    live: bool = False  # straight from a camera, so that `time` is on the monotonic clock


def report_damage(source: object, frames: int, time: float | None, cause: str) -> None:
    place = "before its first frame" if time is None else f"after frame {frames}, at {time:.3f} s"
    log.warning("%s is truncated or damaged (%s). Reading stopped %s.", source, cause, place)
