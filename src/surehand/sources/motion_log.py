"""A robot's speeds over time, and the one that belongs to a frame."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from surehand.sources.ros_images import seconds
from surehand.utils.arrays import Floats

STAMPED_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/TwistStamped",
    "geometry_msgs/msg/TwistWithCovarianceStamped",
)
UNSTAMPED_TYPE = "geometry_msgs/msg/Twist"
# These may as well be goals, so they are used only when they are asked for.
POSE_TYPES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
LONGEST_GAP = 0.25  # seconds between a frame and a measured speed
COMMAND_LIFE = 0.5  # seconds for which a speed without a stamp holds
POSE_SPAN = 0.2  # seconds between two poses that give a speed; closer ones would give their noise
MAX_POSE_GAP = 1.5  # seconds
NO_POSE = (math.nan,) * 7


class Reading(NamedTuple):
    stamp: float  # 0 if the message has none
    arrival: float  # when it was recorded or received
    velocity: float  # NaN if the message has none
    angular_velocity: float
    pose: tuple[float, ...] = NO_POSE  # x, y, z, and a quaternion

    @classmethod
    def of(cls, message: Any, arrival: float) -> Reading:
        """From a message with a twist, a pose or both."""
        stamp = seconds(message.header.stamp) if hasattr(message, "header") else 0.0
        twist = pose = message
        while hasattr(twist, "twist"):
            twist = twist.twist
        while hasattr(pose, "pose"):
            pose = pose.pose
        velocity = angular_velocity = math.nan
        if hasattr(twist, "linear"):
            velocity, angular_velocity = (
                math.hypot(v.x, v.y, v.z) for v in (twist.linear, twist.angular)
            )
        if pose is message:
            return cls(stamp, arrival, velocity, angular_velocity)
        p, q = pose.position, pose.orientation
        return cls(stamp, arrival, velocity, angular_velocity, (p.x, p.y, p.z, q.x, q.y, q.z, q.w))


class MotionLog:
    """Many sources of odometry leave the twist at zero. There, the speed comes from the poses."""

    def __init__(self, readings: Iterable[Reading]) -> None:
        rows = ((*reading[:4], *reading.pose) for reading in readings)
        table: Any = np.fromiter(rows, np.dtype((float, 11)))
        table = table[np.argsort(table[:, 1], kind="stable")]
        self.stamped = bool(table[:, 0].any())
        speeds, has_pose = table[:, 2:4], np.isfinite(table[:, 4:]).all(1)
        # A turn of exactly zero is real on a robot that reports driving straight.
        unreported = has_pose & ~(speeds[:, 0] > 0)
        if unreported.any():
            posed = table[has_pose]
            measured = _pose_speeds(posed[:, 0 if self.stamped else 1], posed[:, 4:])
            given = speeds[unreported]
            speeds[unreported] = np.where(given > 0, given, measured[unreported[has_pose]])
        table = table[np.isfinite(table[:, :4]).all(1), :4]
        self._by_arrival = table.T.copy()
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


def _pose_speeds(times: Floats, poses: Floats) -> Floats:
    """(n, 2) linear and angular speeds from (n, 7) poses. NaN where a pose has no neighbour.

    Each is the lower of the speeds just before and just after, since a localiser's jump is in
    only one of them.
    """
    clock = np.cumsum(np.diff(times, prepend=times[0]).clip(0))  # it survives a restart
    own, speeds = np.arange(len(times)), np.full((len(times), 2), np.nan)
    before = np.minimum(np.searchsorted(clock, clock - POSE_SPAN), own - 1)
    after = np.maximum(np.searchsorted(clock, clock + POSE_SPAN, "right") - 1, own + 1)
    for first, last in ((before.clip(0), own), (own, after.clip(max=own[-1]))):
        span = times[last] - times[first]
        span[(span <= 0) | (span > MAX_POSE_GAP)] = np.nan
        way = np.linalg.norm(poses[last, :3] - poses[first, :3], axis=1)
        # A quaternion and its negative are the same turn.
        chords = (np.linalg.norm(poses[last, 3:] + s * poses[first, 3:], axis=1) for s in (1, -1))
        turn = 4 * np.arcsin((np.minimum(*chords) / 2).clip(max=1))
        speeds = np.fmin(speeds, np.column_stack([way, turn]) / span[:, None])
    return speeds
