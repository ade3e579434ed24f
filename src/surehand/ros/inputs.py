"""The node's subscriptions. Callbacks only store messages, which are then paired with a frame."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from surehand.errors import SurehandError
from surehand.ros.settings import VELOCITY_TYPES, Settings
from surehand.sources import ros_images
from surehand.sources.bags import DEPTH_GAP
from surehand.sources.motion_log import MotionLog, Reading
from surehand.sources.videos import Newest
from surehand.structures.camera import Intrinsics, check_same_frame

COMPRESSED = ("/compressed", "/compressedDepth", "/zstd")


class Inputs:
    """The camera, its depth and the robot's speed. Topic names are the ones after remapping."""

    def __init__(self, node: Any, settings: Settings) -> None:
        self._node, self._reliable = node, settings.reliable
        self.frames: Newest[tuple[Any, float]] = Newest()  # with the time of arrival
        self._readings: deque[Reading] = deque(maxlen=200)
        self._depths: deque[Any] = deque(maxlen=8)
        self._infos: deque[Any] = deque(maxlen=1)
        self._kinds: dict[str, Any] = {}

        self.image_topic = self._subscribe(
            settings.image_topic, lambda message: self.frames.put((message, time.monotonic()))
        )
        self.depth_topic = self.info_topic = self.velocity_topic = ""
        if settings.depth_topic:
            self.depth_topic = self._subscribe(
                settings.depth_topic, lambda m: self._depths.append(m)
            )
            self.info_topic = self._subscribe(
                settings.camera_info_topic, lambda m: self._infos.append(m), CameraInfo
            )
        if settings.velocity_topic:
            kind = (Odometry, TwistStamped, Twist)[VELOCITY_TYPES.index(settings.velocity_type)]
            self.velocity_topic = self._subscribe(
                settings.velocity_topic, self._note_speed, kind, 20
            )

    def speeds(self, stamp: float | None, arrival: float) -> tuple[float | None, float | None]:
        """Linear and angular, or None where they are unknown."""
        return MotionLog(self._readings.copy()).speeds_at(stamp, arrival)

    def depth(self, image: Any, size: tuple[int, ...]) -> tuple[Any, Intrinsics]:
        """The depth and the intrinsics that go with an image. Raises, saying why there are none."""
        if not self._infos:
            raise SurehandError(
                f"No CameraInfo on {self.info_topic}{self.silence(self.info_topic)}."
            )
        intrinsics = Intrinsics.from_camera_info(self._infos[-1], size, self.image_topic)
        if not self._depths:
            raise SurehandError(f"No depth on {self.depth_topic}{self.silence(self.depth_topic)}.")
        stamp = ros_images.seconds(image.header.stamp)

        def lead(message: Any) -> float:
            return ros_images.seconds(message.header.stamp) - stamp

        # A camera sends a frame's depth just after its colour, so it is worth a short wait.
        for _ in range(10):
            if lead(self._depths[-1]) >= -DEPTH_GAP / 5:
                break
            time.sleep(0.004)
        nearest = min(reversed(self._depths.copy()), key=lambda message: abs(lead(message)))
        check_same_frame(image, nearest)
        if abs(lead(nearest)) > DEPTH_GAP:
            raise SurehandError(
                f"No depth on {self.depth_topic} is stamped within {DEPTH_GAP} s of the image. "
                "Check that it still comes, and turn on the camera's synchronisation."
            )
        return ros_images.to_depth(nearest, self.depth_topic), intrinsics

    def silence(self, topic: str) -> str:
        """A clause that says why nothing comes on a topic, if the ROS graph tells."""
        publishers, wanted = (
            self._node.get_publishers_info_by_topic(topic),
            self._kinds[topic].__name__,
        )
        kinds = sorted({each.topic_type.rpartition("/")[2] for each in publishers})
        if not kinds:
            return ", which nothing publishes"
        if wanted not in kinds:
            return f", which holds {kinds[0]}, while the node's parameters ask for {wanted}"
        policies = {each.qos_profile.reliability for each in publishers}
        if self._reliable and policies == {ReliabilityPolicy.BEST_EFFORT}:
            return ", which is best-effort, while the parameter reliable is true"
        return ""

    def _subscribe(
        self, topic: str, callback: Callable[[Any], None], kind: Any = None, depth: int = 1
    ) -> str:
        name: str = self._node.resolve_topic_name(topic)
        self._kinds[name] = kind or (CompressedImage if name.endswith(COMPRESSED) else Image)
        policy = ReliabilityPolicy.RELIABLE if self._reliable else ReliabilityPolicy.BEST_EFFORT
        profile = QoSProfile(depth=depth, reliability=policy)
        self._node.create_subscription(self._kinds[name], topic, callback, profile)
        return name

    def _note_speed(self, message: Any) -> None:
        self._readings.append(Reading.of(message, time.monotonic()))
