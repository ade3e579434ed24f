"""A robot's speeds over time, and the one that belongs to a frame."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from surehand.sources.ros_images import seconds

STAMPED_TYPES = ("nav_msgs/msg/Odometry", "geometry_msgs/msg/TwistStamped")
UNSTAMPED_TYPE = "geometry_msgs/msg/Twist"
LONGEST_GAP = 0.25  # seconds between a frame and a measured speed
COMMAND_LIFE = 0.5  # seconds for which a speed without a stamp holds


class Reading(NamedTuple):
    stamp: float  # 0 if the message has none
    arrival: float  # when it was recorded or received
    velocity: float
    angular_velocity: float

    @classmethod
    def of(cls, message: Any, arrival: float) -> "Reading":
        """From an Odometry, a TwistStamped or a Twist."""
        stamp = seconds(message.header.stamp) if hasattr(message, "header") else 0.0
        while not hasattr(message, "linear"):
            message = message.twist
        speeds = (math.hypot(v.x, v.y, v.z) for v in (message.linear, message.angular))
        return cls(stamp, arrival, *speeds)


class MotionLog:
    def __init__(self, readings: Iterable[Reading]) -> None:
        table = np.fromiter(readings, np.dtype((float, 4)))
        table = table[np.isfinite(table).all(1)]
        self.stamped = bool(table[:, 0].any())
        self._by_arrival = table[np.argsort(table[:, 1], kind="stable")].T.copy()
        self._by_stamp = table[np.argsort(table[:, 0], kind="stable")].T.copy()

    def __len__(self) -> int:
        return self._by_stamp.shape[1]

    def speeds_at(self, stamp: float | None, arrival: float) -> tuple[float | None, float | None]:
        """Linear and angular speed, or None where no reading is close enough."""
        if self.stamped and stamp is not None:
            start, end = np.searchsorted(
                self._by_stamp[0], (stamp - LONGEST_GAP, stamp + LONGEST_GAP)
            )
            near = self._by_stamp[:, start:end]
            # Arrival breaks the tie where a restarted clock gives one stamp twice.
            distances = abs(near[0] - stamp) + 0.01 * abs(near[1] - arrival)
        else:
            times = (arrival - COMMAND_LIFE, arrival + 0.05)
            near = self._by_arrival[:, slice(*np.searchsorted(self._by_arrival[1], times))]
            distances = abs(near[1] - arrival)
        if not len(distances):
            return None, None
        velocity, angular_velocity = near[2:, distances.argmin()].tolist()
        return velocity, angular_velocity

    def distance_left(self, arrival: float) -> float:
        """Metres from a bag time to the last reading, summed from speeds: poses may be empty."""
        return float(np.interp(arrival, *self._way_left))

    @cached_property
    def _way_left(self) -> tuple[Any, Any]:
        times, speeds = self._by_arrival[1:3]
        way = np.append(0, np.cumsum(np.diff(times) * (speeds[1:] + speeds[:-1]) / 2))
        return times, way[-1] - way
