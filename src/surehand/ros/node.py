"""The ROS 2 node. One thread listens, and another takes the newest frame and works on it."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import cv2
import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.duration import Duration
from rclpy.executors import ExternalShutdownException
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from surehand.errors import SurehandError, briefly
from surehand.grasping.poses import rigid_transform
from surehand.ros import messages
from surehand.ros.inputs import Inputs
from surehand.ros.nav2 import SpeedLimitTopic
from surehand.ros.settings import Settings
from surehand.sources import ros_images
from surehand.streaming.health import MAX_AGE
from surehand.streaming.overlay import overlay
from surehand.streaming.watcher import Report
from surehand.utils.arrays import Floats, Pixels
from surehand.utils.levels import Levels

IMAGE_TOPICS: dict[str, Callable[[Pixels, Report], Any]] = {
    "~/overlay": overlay,
    "~/labels": lambda _, report: report.parts.label_map().astype("u2"),
    "~/aleatoric": lambda _, report: report.parts.variance_maps()[0],
    "~/epistemic": lambda _, report: report.parts.variance_maps()[1],
}
# All in seconds.
OTHER_CLOCK = 30.0  # a stamp that is further from the node's clock cannot tell an age
CLOCK_SKEW = 0.1  # by which a stamp may lead the node's clock, which a simulator moves in steps
TRANSFORM_WAIT = 0.05
WARNING_INTERVAL = 5.0


class WatchNode:
    """Runs a `Watcher` on an rclpy node's topics."""

    def __init__(self, node: Any) -> None:
        self.node, self.settings = node, Settings.declared(node)
        settings = self.settings
        # Before the model loads, so that as few of Nav2's messages as possible are missed.
        self._limit = SpeedLimitTopic(node, settings) if settings.publish_speed_limit else None
        self._transforms = (
            Transforms(node, settings.target_frame) if settings.target_frame else None
        )
        self.watcher = settings.watcher()
        if settings.threads:
            cv2.setNumThreads(settings.threads)
        if self._limit and self.watcher.forecaster.speed_effect is None:
            raise SurehandError(
                "publish_speed_limit needs a forecaster that can compare speeds. "
                "Fit one on a table from photos, or turn it off."
            )
        self._publishers: dict[str, Any] = {}
        self._warned_at: dict[str, float] = {}
        self._levels, self._frame_id, self._shares_clock = Levels(), "", False
        self._has_vision_msgs = find_spec("vision_msgs") is not None
        self._has_markers = find_spec("visualization_msgs") is not None

        for topic in IMAGE_TOPICS if self.watcher.model else ("~/overlay",):
            self._publisher(topic, Image)
        if self.watcher.model:  # its first message may come late, and is then not missed
            self._publisher("~/best_grasp", PoseWithCovarianceStamped)
        self._publish_advice(self.watcher.no_frame(0), "starting", Header(), {})
        self._inputs = Inputs(node, settings)

    def work(self, stop: threading.Event) -> None:
        """Something is published at least twice a second, so Nav2 cannot forget a limit."""
        while not stop.is_set():
            self.step()

    def step(self) -> None:
        """Answers the next frame, or says that none came in time."""
        topic = self._inputs.image_topic
        try:
            if (taken := self._inputs.frames.take(MAX_AGE)) is None:
                self._publish_blind(f"no frames on {topic}{self._inputs.silence(topic)}")
            else:
                self._process(*taken)
        except SurehandError as error:
            self._publish_blind(str(error))

    def _process(self, message: Any, arrival: float) -> None:
        inputs, header, problems = self._inputs, message.header, {}
        rgb = ros_images.to_rgb(message, inputs.image_topic, self._levels)
        self._frame_id, stamp = header.frame_id, ros_images.seconds(header.stamp) or None
        velocity, turning = inputs.speeds(stamp, arrival)
        if velocity is None and (topic := inputs.velocity_topic):
            problems["speed"] = f"No speed near the image's time on {topic}{inputs.silence(topic)}."
        elif velocity is None and self._limit:
            problems["speed"] = "Without a velocity_topic, only a crawl is known to be safe."
        depth = intrinsics = None
        if inputs.depth_topic and self.watcher.model:
            try:
                depth, intrinsics = inputs.depth(message, rgb.shape)
            except SurehandError as error:
                problems["poses"] = f"No poses. {error}"
        age = self._age(stamp, arrival)
        report = self.watcher.update(
            rgb, stamp or arrival, velocity, turning, depth, intrinsics, age
        )
        if fault := report.grasps.depth_fault:
            problems.setdefault("poses", f"No poses. {fault}")
        self._publish_advice(report, report.reason, header, problems)
        self._publish_images(report, rgb, header)

    def _age(self, stamp: float | None, arrival: float) -> float:
        age = self.node.get_clock().now().nanoseconds / 1e9 - (stamp or 0)
        # A camera that shared the clock and then falls far behind is stale, not on another clock.
        self._shares_clock |= abs(age) < OTHER_CLOCK
        if not (self._shares_clock and stamp):
            return time.monotonic() - arrival
        return 0.0 if -CLOCK_SKEW < age < 0 else age

    def _publish_blind(self, reason: str) -> None:
        self._warn("blind", reason)
        header = Header(stamp=self.node.get_clock().now().to_msg(), frame_id=self._frame_id)
        report = self.watcher.no_frame(ros_images.seconds(header.stamp))
        self._publish_advice(report, reason, header, {})

    def _publish_advice(
        self, report: Report, reason: str, header: Any, problems: dict[str, str]
    ) -> None:
        if self._limit:
            self._limit.advise(report.speed_limit)
            if self._limit.problem:
                problems["limit"] = self._limit.problem
        placed = Header(stamp=header.stamp, frame_id=self.settings.target_frame or header.frame_id)
        if self._transforms and any(grasp.pose for grasp in report.grasps):
            transform = None
            try:
                transform = self._transforms.from_frame_of(header)
            except SurehandError as error:
                problems["poses"] = f"No poses. {error}"
            report.grasps[:] = [
                replace(
                    g, pose=None if transform is None else g.pose and g.pose.transformed(transform)
                )
                for g in report.grasps
            ]
        for kind, problem in problems.items():
            self._warn(kind, problem)

        self._publish("~/forecast", messages.forecast(report, header))
        details = report.as_dict() | {"pose_frame": placed.frame_id}
        name, texts = self.node.get_name(), list(problems.values())
        self._publish(
            "/diagnostics",
            messages.diagnostics(report.verdict, reason, details, texts, name, header),
        )
        if self.watcher.model:
            self._publish_poses(report, placed)
            if self._has_vision_msgs:
                self._publish("~/detections", messages.detections(report, header))

    def _publish_poses(self, report: Report, header: Any) -> None:
        poses = [grasp.pose for grasp in report.grasps if grasp.pose]
        self._publish("~/grasps", messages.poses(poses, header))
        self._publish("~/pregrasps", messages.poses([pose.pregrasp for pose in poses], header))
        self._publish("~/fingertips", messages.poses([pose.fingertips for pose in poses], header))
        if poses:
            self._publish("~/best_grasp", messages.pose_with_covariance(poses[0], header))
        if self._has_markers:
            self._publish("~/markers", messages.markers(poses, self.settings.finger_length, header))

    def _publish_images(self, report: Report, rgb: Pixels, header: Any) -> None:
        """Each is drawn only while something subscribes to it."""
        for topic, make in IMAGE_TOPICS.items():
            if topic in self._publishers and self._publishers[topic].get_subscription_count():
                self._publish(topic, messages.image(make(rgb, report), header))

    def _publish(self, topic: str, message: Any) -> None:
        self._publisher(topic, type(message)).publish(message)

    def _publisher(self, topic: str, kind: Any) -> Any:
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(kind, topic, 1)
        return self._publishers[topic]

    def _warn(self, kind: str, text: str) -> None:
        """rclpy throttles by the line of code, so one problem would hide the others."""
        if (now := time.monotonic()) - self._warned_at.get(kind, -math.inf) > WARNING_INTERVAL:
            self._warned_at[kind] = now
            self.node.get_logger().warning(text)


class Transforms:
    """Looks up where the camera was, in one TF frame."""

    def __init__(self, node: Any, target: str) -> None:
        try:
            from tf2_ros import Buffer, TransformException, TransformListener
        except ImportError:
            raise SurehandError(
                "target_frame needs tf2_ros. Install it, or leave it out."
            ) from None
        self._target, self._failure, self._buffer = target, TransformException, Buffer()
        self._listener = TransformListener(self._buffer, node)

    def from_frame_of(self, header: Any) -> Floats:
        """(4, 4) at the header's own time, since the camera may be on an arm that has moved on."""
        try:
            found = self._buffer.lookup_transform(
                self._target,
                header.frame_id.lstrip("/"),
                Time.from_msg(header.stamp),
                Duration(seconds=TRANSFORM_WAIT),
            ).transform
        except self._failure as error:
            raise SurehandError(
                f"TF has no transform from {header.frame_id!r} to {self._target!r} at the image's "
                f"time: {briefly(error)}"
            ) from None
        shift, turn = found.translation, found.rotation
        return rigid_transform((shift.x, shift.y, shift.z), (turn.x, turn.y, turn.z, turn.w))


def spin(ros_arguments: Sequence[str]) -> None:
    """Until Ctrl-C. The work is on this thread, so an error in it ends the node."""
    rclpy.init(args=["surehand", *ros_arguments])
    # This declares every parameter that was given, so that a misspelt one can be seen.
    node = rclpy.create_node("surehand", automatically_declare_parameters_from_overrides=True)
    stop = threading.Event()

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
