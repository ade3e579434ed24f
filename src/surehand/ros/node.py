"""The ROS 2 node. Callbacks only store messages; one thread takes the newest frame and works."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from importlib.util import find_spec
from typing import Any

import cv2
import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import ExternalShutdownException
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from surehand.errors import SurehandError
from surehand.ros import messages
from surehand.ros.settings import VELOCITY_TYPES, Settings
from surehand.sources import ros_images
from surehand.sources.bags import DEPTH_GAP
from surehand.sources.motion_log import MotionLog, Reading
from surehand.sources.videos import Newest
from surehand.streaming.health import MAX_AGE
from surehand.streaming.overlay import overlay
from surehand.streaming.watcher import Report
from surehand.structures.camera import Intrinsics
from surehand.utils.arrays import Pixels

IMAGE_TOPICS: dict[str, Callable[[Pixels, Report], Any]] = {
    "~/overlay": overlay,
    "~/labels": lambda _, report: report.parts.label_map().astype("u2"),
    "~/aleatoric": lambda _, report: report.parts.variance_maps()[0],
    "~/epistemic": lambda _, report: report.parts.variance_maps()[1],
}
OTHER_CLOCK = 30.0  # seconds; a stamp that is further from the node's clock cannot tell an age


class WatchNode:
    def __init__(self, node: Any) -> None:
        self.node, self.settings = node, _declared(node)
        settings, self.watcher = self.settings, self.settings.watcher()
        if settings.threads:
            cv2.setNumThreads(settings.threads)
        if settings.publish_speed_limit and not find_spec("nav2_msgs"):
            raise SurehandError(
                "publish_speed_limit needs nav2_msgs. Install Nav2, or turn it off."
            )
        if settings.publish_speed_limit and self.watcher.forecaster.speed_effect is None:
            raise SurehandError(
                "publish_speed_limit needs a forecaster that can compare speeds. "
                "Fit one on a table from photos, or turn it off."
            )
        self._frames: Newest[tuple[Any, float]] = Newest()
        self._readings: deque[Reading] = deque(maxlen=200)
        self._depths: deque[Any] = deque(maxlen=8)
        self._camera: Any = None  # the last CameraInfo
        self._publishers: dict[str, Any] = {}
        self._frame_id, self._shares_clock = "", False
        self._has_vision_msgs = find_spec("vision_msgs") is not None

        for topic in IMAGE_TOPICS:
            self._publisher(topic, Image)
        self._publish_advice(self.watcher.no_frame(0), "starting", Header())
        self._subscribe(settings.image_topic, lambda m: self._frames.put((m, time.monotonic())))
        if settings.depth_topic:
            self._subscribe(settings.depth_topic, lambda m: self._depths.append(m))
            self._subscribe(settings.camera_info_topic, self._note_camera, CameraInfo)
        if settings.velocity_topic:
            kind = (Odometry, TwistStamped, Twist)[VELOCITY_TYPES.index(settings.velocity_type)]
            self._subscribe(settings.velocity_topic, self._note_speed, kind, depth=20)

    def work(self, stop: threading.Event) -> None:
        """Something is published at least twice a second, so Nav2 cannot forget a limit."""
        while not stop.is_set():
            try:
                if (taken := self._frames.take(MAX_AGE)) is None:
                    self._publish_blind(f"no frames on {self.settings.image_topic}")
                else:
                    self._process(*taken)
            except SurehandError as error:
                self._publish_blind(str(error))

    def _subscribe(
        self, topic: str, callback: Callable[[Any], None], kind: Any = None, depth: int = 1
    ) -> None:
        kind = kind or (
            CompressedImage if topic.endswith(("/compressed", "/compressedDepth")) else Image
        )
        policy = (
            ReliabilityPolicy.RELIABLE if self.settings.reliable else ReliabilityPolicy.BEST_EFFORT
        )
        self.node.create_subscription(
            kind, topic, callback, QoSProfile(depth=depth, reliability=policy)
        )

    def _note_camera(self, info: Any) -> None:
        self._camera = info

    def _note_speed(self, message: Any) -> None:
        self._readings.append(Reading.of(message, time.monotonic()))

    def _process(self, message: Any, arrival: float) -> None:
        rgb, header = ros_images.to_rgb(message, self.settings.image_topic), message.header
        self._frame_id, stamp = header.frame_id, ros_images.seconds(header.stamp) or None
        speeds = MotionLog(self._readings.copy()).speeds_at(stamp, arrival)
        age = self.node.get_clock().now().nanoseconds / 1e9 - (stamp or 0)
        # A camera that shared the clock and then falls far behind is stale, not on another clock.
        self._shares_clock |= abs(age) < OTHER_CLOCK
        age = age if self._shares_clock and stamp else time.monotonic() - arrival
        intrinsics = self._camera and Intrinsics.from_camera_info(
            self._camera, rgb.shape, self.settings.image_topic
        )
        depth = self._depth_at(stamp or 0) if intrinsics else None
        report = self.watcher.update(rgb, stamp or arrival, *speeds, depth, intrinsics, age)
        self._publish_advice(report, report.reason, header)
        self._publish_images(report, rgb, header)

    def _depth_at(self, stamp: float) -> Any:
        def gap(message: Any) -> float:
            return abs(ros_images.seconds(message.header.stamp) - stamp)

        # A camera sends a frame's depth just after its colour, so it is worth a short wait.
        for _ in range(10):
            depths = list(self._depths.copy())
            if depths and ros_images.seconds(depths[-1].header.stamp) >= stamp - DEPTH_GAP / 5:
                break
            time.sleep(0.004)
        nearest = min(reversed(depths), key=gap, default=None)
        usable = nearest is not None and gap(nearest) <= DEPTH_GAP
        return ros_images.to_depth(nearest, self.settings.depth_topic) if usable else None

    def _publish_blind(self, reason: str) -> None:
        self.node.get_logger().warning(reason, throttle_duration_sec=5)
        header = Header(stamp=self.node.get_clock().now().to_msg(), frame_id=self._frame_id)
        self._publish_advice(
            self.watcher.no_frame(ros_images.seconds(header.stamp)), reason, header
        )

    def _publish_advice(self, report: Report, reason: str, header: Any) -> None:
        self._publish("~/grasps", messages.grasps(report, header))
        self._publish("~/forecast", messages.forecast(report, header))
        name, details = self.node.get_name(), report.as_dict()
        self._publish(
            "/diagnostics", messages.diagnostics(report.verdict, reason, details, name, header)
        )
        if self._has_vision_msgs:
            self._publish("~/detections", messages.detections(report, header))
        if self.settings.publish_speed_limit:
            limit = messages.speed_limit(report.speed_limit, self.settings.min_speed_limit, header)
            self._publish(self.settings.speed_limit_topic, limit)

    def _publish_images(self, report: Report, rgb: Pixels, header: Any) -> None:
        """Each is drawn only while something subscribes to it."""
        for topic, make in IMAGE_TOPICS.items():
            if self._publisher(topic, Image).get_subscription_count():
                self._publish(topic, messages.image(make(rgb, report), header))

    def _publish(self, topic: str, message: Any) -> None:
        self._publisher(topic, type(message)).publish(message)

    def _publisher(self, topic: str, kind: Any) -> Any:
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(kind, topic, 1)
        return self._publishers[topic]


def _declared(node: Any) -> Settings:
    """They are read once. Whole numbers are accepted where a fraction is expected."""
    values: dict[str, Any] = {}
    for field in fields(Settings):
        default: Any = field.default
        rules = ParameterDescriptor(read_only=True, dynamic_typing=True)
        given = node.declare_parameter(
            field.name, list(default) if isinstance(default, tuple) else default, rules
        ).value
        try:
            if isinstance(default, bool | int) and type(given) is not type(default):
                raise TypeError
            values[field.name] = (
                tuple(map(float, given)) if isinstance(default, tuple) else type(default)(given)
            )
        except (TypeError, ValueError):
            raise SurehandError(
                f"The parameter {field.name} is {given!r}. Give one like {default!r}."
            ) from None
    return Settings(**values)


def spin(ros_arguments: Sequence[str]) -> None:
    """Until Ctrl-C. The work is on this thread, so an error in it ends the node."""
    rclpy.init(args=["surehand", *ros_arguments])
    node, stop = rclpy.create_node("surehand"), threading.Event()

    def listen() -> None:
        try:
            with suppress(ExternalShutdownException):
                rclpy.spin(node)
        except Exception:
            if rclpy.ok():  # at shutdown, whatever was under way fails
                raise
        finally:
            stop.set()

    listener = threading.Thread(target=listen, daemon=True)
    try:
        watching = WatchNode(node)
        listener.start()
        watching.work(stop)
    except KeyboardInterrupt:
        pass
    except Exception:
        if rclpy.ok():
            raise
    finally:
        rclpy.try_shutdown()
        if listener.is_alive():
            listener.join(2)
        node.destroy_node()
